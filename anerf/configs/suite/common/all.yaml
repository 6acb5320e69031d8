# @package _global_
# What the suite's scenes share: the scale and the cameras of NeRF's synthetic scenes.
defaults:
  - override /rig: nerf

variant: auto
tracing:
  samples: 4 # 16 to a training pixel
views:
  train: 100
  val: 0
  test: 2
  min_elevation: 5
  max_elevation: 80
