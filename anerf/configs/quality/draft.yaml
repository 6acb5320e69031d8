# @package _global_
# For model=surface: a quick look, from a coarser grid, fewer rays and fewer steps.
model:
  rays: 4096
  size:
    resolution: 64
    levels: 3
    feature_resolution: 32
    texture_resolution: 64
    width: 16
train:
  steps: 200
extract:
  subdivisions: 0
  points: 100000
protocol:
  min_samples: 30000
score:
  train_views: 1
