# @package _global_
# What `anerf train` renders when it is given no capture: the default scene, with quicker and smoother ambient light.
tracing:
  ambient_samples: 4
  aim_at_sky: false
