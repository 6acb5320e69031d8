# @package _global_
# A painted object on a table among loose markers, seen by both imagers of a D415.
room: true
rig:
  right: 0.055
  object_size: 0.12
material:
  gloss: 0.05
  texture: 0.6
markers:
  count: 9
views:
  train: 20
  val: 0
  test: 0
  min_elevation: 20
  max_elevation: 65
sensor:
  speckle: 0.12
  right_gain: 0.9
tracing:
  samples: 4
  bounces: 1
  ambient_samples: 9
  aim_at_sky: false
