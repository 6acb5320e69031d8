# @package _global_
# Without the projector's images.
model:
  active: false
