device: cpu
backend: torch
threads: 1
out: /runs/minnaert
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
  path: /captures/ball
  views: null
  downscale: 1
  box: null
  ignore_checks: []
model:
  rays: 256
  rays_at_flanks: 0.7
  refine:
    poses: true
    projector: true
    exposure: true
  rates:
    shape: 0.006
    inflation: 0.02
    pattern: 0.05
    features: 0.02
    texture: 0.03
    networks: 0.005
    stray_light: 0.01
    poses: 0.06
    projector: 0.15
    exposure: 0.003
    noise: 0.05
  decay:
    start: 0.45
    factor: 40.0
  starts:
    shape: 0.05
    fine_levels:
    - 0.36
    - 0.23
    plane_sweeps:
    - 0.1
    - 0.21
    rig: 0.2
    stray_light: 0.3
  weights:
    ambient: 0.3
    eikonal: 0.03
    smoothness: 0.0035
    outline: 0.02
    edges: 0.04
    rig: 0.009
    shading: 0.3
  scales:
    least_incidence: 0.1
    small_error: 0.05
    crease: 0.4
    ridge: 0.25
    exact_mask: 0.25
    exact_rig: 0.25
    axial_weight: 0.03
    mask_slack: 4.0
    edge_reach: 0.6
    blur: 0.5
    usual_noise: 0.03
    usual_flanks: 0.011
  name: minnaert
  active: true
  brdf: true
  size:
    resolution: 16
    levels: 2
    cells_across_thin_parts: 3.0
    most_refinement: 1.7
    feature_resolution: 4
    texture_resolution: 96
    width: 24
    texels_per_pixel: 1.3
  pattern:
    path: null
    fixed: false
  exponent: 1.0
train:
  steps: 40
  checkpoints: 10
extract:
  method: auto
  subdivisions: 0
  fusion:
    depth: heaviest
    threshold: 0.3
    voxels: 192
    truncation: 4.0
  points: 2000
score:
  truth: true
  train_views: 1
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
  min_samples: 2000
  max_samples: 2000
  seed: 0
  check_units: true
logger:
  name: none
begun_by: 0.2.0+1f7e2a4c
