device: cpu
backend: numba
threads: null
out: /runs/surface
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
    further_emitters: null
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
  rays_at_flanks: 0.73
  most_effort: 3.0
  refine:
    poses: true
    projector: true
    exposure: true
  rates:
    shape: 0.007
    levels:
    - 0.6
    - 1.8
    - 2.0
    - 1.6
    inflation: 0.014
    pattern: 0.04
    features: 0.017
    texture: 0.03
    networks: 0.009
    stray_light: 0.01
    sheen: 0.005
    poses: 0.06
    projector: 0.5
    exposure: 0.003
    noise: 0.05
  decay:
    start: 0.5
    factor: 45.0
  starts:
    shape: 0.05
    fine_levels:
    - 0.36
    - 0.23
    plane_sweeps:
    - 0.12
    - 0.22
    rig: 0.2
    stray_light: 0.35
    paint: 0.3
    fairness: 0.4
  weights:
    ambient: 0.2
    eikonal: 0.004
    edge_eikonal: 0.04
    smoothness: 0.002
    fairness: 0.16
    outline: 0.03
    edges: 0.008
    rig: 0.01
    shading: 0.3
  scales:
    least_incidence: 0.22
    small_error: 0.05
    crease: 0.4
    chord: 5.0
    kink: 0.03
    relief: 0.004
    ridge: 0.25
    exact_mask: 0.25
    exact_rig: 0.25
    axial_weight: 0.03
    mask_slack: 4.0
    edge_reach: 0.6
    blur: 0.88
    footprint: 0.45
    usual_noise: 0.03
    usual_flanks: 0.011
    at_rest: 2.9
  intricate:
    resolution: 2.0
    rays: 3.0
    ambient: 5.0
    shading: 0.4
  name: surface
  active: true
  brdf: true
  size:
    resolution: 16
    levels: 2
    cells_across_thin_parts: 6.0
    most_refinement: 1.7
    finest_cell: 1.1
    feature_resolution: 4
    texture_resolution: 64
    width: 16
    texels_per_pixel: 1.2
  pattern:
    path: null
    fixed: false
train:
  steps: 40
  checkpoints: 1
  start_from: null
extract:
  method: auto
  subdivisions: 0
  fusion:
    depth: heaviest
    threshold: 0.3
    voxels: 192
    truncation: 4.0
    least_views: 1
  points: 2000
score:
  truth: true
  train_views: 1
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
  min_samples: 2000
  max_samples: 2000
  seed: 0
  check_units: true
logger:
  name: none
begun_by: 0.5.0+1c909a9c
