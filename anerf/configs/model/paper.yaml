# @package _global_
# The authors' networks, sample counts, losses and schedule. A full run needs a GPU.
model:
  name: paper
  active: true # use the projector's images
  brdf: true   # the BRDF head
  rays: 1024   # a step
  network:     # of the coarse NeRF, the fine NeRF and the BRDF head
    layers: 8
    width: 128
    skip_every: 3
    position_frequencies: 10
    direction_frequencies: 4
  sampling:
    coarse: 64
    fine: 64           # added to the coarse ones
    depths: null       # [near,far] in metres; null is [0.01,4], or [2,6] with cameras 3 m or more away
    density_noise: 0.2
  texels_per_pixel: 2  # of the pattern, each way
  pattern:
    path: null   # an image of the pattern, or a run folder that learned it, to start from
    fixed: false # keep it as it is
  rate: 1e-3
  rate_falls: 10       # by this factor over the run
  stages:              # when each begins, as a share of the steps
    brdf: 0.08
    joint: 0.16        # the on images also move the geometry
train:
  steps: 250000
extract:
  fusion: # Open3D's defaults, which the authors keep
    truncation: 8
    least_views: 4 # a weight threshold of 3
