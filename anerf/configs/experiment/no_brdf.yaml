# @package _global_
# Without the BRDF head.
model:
  brdf: false
