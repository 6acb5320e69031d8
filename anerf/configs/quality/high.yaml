# @package _global_
# For model=surface: a finer grid, more rays and more steps.
model:
  rays: 16384
  size:
    resolution: 128
    levels: 5
    feature_resolution: 64
    width: 32
    texels_per_pixel: 1.6
  weights:
    smoothness: 0.007 # it acts over one cell, and the cells are smaller
train:
  steps: 1600
