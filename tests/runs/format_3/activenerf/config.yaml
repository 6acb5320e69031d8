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
  markers:
    size: null
  masks: true
  far_is_background: true
  right: true
  white_level: null
  orientation: null
  undo_applied_transform: true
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
    end: 0.45
  settling:
    start: 0.4
    end: 0.6
  rays_at_flanks: 0.7
  rates:
    encoding: 0.04
    features: 0.03
    networks: 0.005
    pattern: 0.05
    shift: 0.005
    stray_light: 0.01
    backdrop: 0.01
  decay:
    start: 0.55
    factor: 20.0
  weights:
    ambient: 0.2
    mask: 4.0
    outline: 0.3
    haze: 0.3
    distortion: 0.1
    smoothness: 0.02
  stray_light_starts: 0.2
  small_error: 0.05
  large_error: 0.5
  level_blur: 4.0
  steps_per_refresh: 32
  name: activenerf
  active: true
  brdf: true
  encoding: hashgrid
  hashgrid:
    levels: 3
    coarsest: 12
    growth: 1.6
    log2_size: 10
  frequencies: 8
  size:
    samples: 7
    rendered_samples: 12
    occupancy: 16
    width: 8
    features: 4
    normals: true
    feature_resolution: 4
    texels_per_pixel: 0.6
    pattern: spline
    sections: exponential
  cuda:
    tinycudann: auto
    nerfacc: auto
train:
  steps: 100
  checkpoints: 1
extract:
  method: auto
  subdivisions: 1
  fusion:
    depth: heaviest
    threshold: 0.3
    voxels: 320
    truncation: 2.5
    least_views: 1
  points: null
score:
  truth: true
  train_views: 3
  previews: 4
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
begun_by: 0.2.0+3eb6a1f1
