device: auto
backend: numba
threads: 1
out: /runs/sphere
seed: 0
data:
  layout: null
  poses:
    direction: null
    axes: null
    units: null
  calibration: null
  projector:
    intrinsics: null
    rotation: null
    position: null
  masks: false
  white_level: null
  path: /captures/sphere
  views: null
  downscale: 2
  box: null
  ignore_checks: []
model:
  rays: 256
  stages:
    brdf: 0.03
    joint: 0.06
  hardening:
    start: 0.12
    end: 0.6
  rates:
    encoding: 0.04
    networks: 0.005
    pattern: 0.05
    stray_light: 0.01
    backdrop: 0.01
  weights:
    ambient: 0.3
    mask: 4.0
    haze: 0.3
    distortion: 0.2
    smoothness: 0.05
  name: activenerf
  active: true
  brdf: true
  encoding: hashgrid
  hashgrid:
    levels: 3
    coarsest: 12
    growth: 1.6
    log2_size: 11
  frequencies: 8
  size:
    samples: 8
    rendered_samples: 24
    occupancy: 16
    width: 8
    features: 7
    texels_per_pixel: 1.0
  cuda:
    tinycudann: auto
    nerfacc: auto
train:
  steps: 100
  checkpoints: 10
extract:
  method: auto
  subdivisions: 1
  fusion:
    depth: heaviest
    threshold: 0.3
    voxels: 192
    truncation: 4.0
  points: 2000000
score:
  truth: true
  train_views: 3
protocol:
  voxel: 0.003
  thresholds:
  - 0.01
  - 0.05
  fscore_thresholds:
  - 0.001
  - 0.002
  - 0.005
  - 0.01
  box: null
  align: none
  align_scale: false
  align_distance: null
  min_samples: 300000
  max_samples: 2000000
  seed: 0
  check_units: true
logger:
  name: none
