device: auto
backend: numba
threads: 1
out: /runs/gauge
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
  masks: true
  white_level: null
  path: /captures/gauge
  views: null
  downscale: 1
  box: null
  ignore_checks: []
model:
  name: surface
  active: true
  brdf: true
  rays: 16384
  size:
    resolution: 128
    levels: 5
    feature_resolution: 64
    width: 32
    texels_per_pixel: 1.0
  pattern:
    path: null
    fixed: false
  refine:
    poses: true
    projector: true
    exposure: true
  rates:
    shape: 0.0042
    pattern: 0.05
  weights:
    ambient: 0.3
    eikonal: 0.05
    smoothness: 0.007
    outline: 0.02
    edges: 0.01
train:
  steps: 1600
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
