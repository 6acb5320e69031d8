# @package _global_
# For model=surface: full resolution, a finer grid, more rays and more steps.
data:
  downscale: 1
model:
  rays: 16384
  size:
    resolution: 128
    levels: 5
    feature_resolution: 64
    width: 32
    texels_per_pixel: 1.0
  weights:
    smoothness: 0.007 # for pixels of half the width
  scales:
    blur: 0.85 # the lens's, in these smaller pixels
train:
  steps: 1600
