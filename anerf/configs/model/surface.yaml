# @package _global_
model:
  name: surface
  active: true # use the projector's images
  brdf: true   # let reflectance depend on the angles
  rays: 8192   # a step
  size:
    resolution: 96         # the distance grid has about this many cells, cubed
    levels: 4              # of its pyramid
    feature_resolution: 40 # likewise, for the grid of material features
    width: 24              # of the two small networks
    texels_per_pixel: 1.3  # of the pattern, each way
  pattern:
    path: null   # an image of the pattern, or a run folder that learned it, to start from
    fixed: false # keep it as it is
  refine:          # these are corrected while training, and calibration.json holds the result
    poses: true
    projector: true # its position
    exposure: true  # of each view
  rates: # at their highest
    shape: 4.2e-3
    pattern: 0.05
  weights: # beside the active term's 1
    ambient: 0.3
    outline: 0.02
    edges: 0.01
    eikonal: 0.05
    smoothness: 0.005
train:
  steps: 800
