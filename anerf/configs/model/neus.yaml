# @package _global_
# The surface model's parts and keys, volume rendered as in NeuS.
defaults:
  - surface
  - _self_
model:
  name: neus
  volume:
    samples: 6           # sections of a ray, in a window around its traced hit or closest approach
    first_blur: 0.5      # pixels: 1 / s at the first step
    sharpness_rate: 0.02 # of log s
