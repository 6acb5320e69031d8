# @package _global_
# For model=activenerf: full resolution, one more level, more rays and more steps.
data:
  downscale: 1
model:
  rays: 6144
  hashgrid:
    levels: 7
    log2_size: 18
  size:
    occupancy: 96
    texels_per_pixel: 1.0
  level_blur: 8 # pixels of half the width
  intricate:    # the rest is here already
    resolution: 1.5
    rays: 1.5
    effort: 1.3
train:
  steps: 2000
