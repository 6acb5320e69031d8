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
  masks: true
  white_level: null
  path: /captures/sphere
  views: null
  downscale: 2
  box: null
  ignore_checks: []
model:
  name: paper
  active: true
  brdf: true
  rays: 32
  network:
    layers: 4
    width: 8
    skip_every: 3
    position_frequencies: 10
    direction_frequencies: 4
  sampling:
    coarse: 12
    fine: 8
    depths:
    - 0.2
    - 0.4
    density_noise: 0.2
  texels_per_pixel: 1.0
  rate: 0.001
  rate_falls: 10.0
  stages:
    brdf: 0.08
    joint: 0.16
train:
  steps: 20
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
