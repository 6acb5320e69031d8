# @package _global_
# For model=surface: a quick look, from a coarser grid, fewer rays and fewer steps.
model:
  rays: 4096
  most_effort: 1
  rates:
    pattern: 0.06
  size:
    resolution: 64
    levels: 3
    most_refinement: 1.2
    feature_resolution: 20
    texture_resolution: 48
  scales:
    footprint: 0.3
  intricate:
    rays: 2
train:
  steps: 240
extract:
  subdivisions: 0
  points: 100000
protocol:
  min_samples: 30000
score:
  train_views: 1
  previews: 0
