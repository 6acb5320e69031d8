# @package _global_
# Dark: the camera is set for white, so the brightest dots reach about 20 of 255.
defaults: [common/all, _self_]

seed: 6
shape:
  kind: chair
  size: 2.1
  cells: 288
material:
  albedo: 0.06
  gloss: 0.005
sensor:
  exposure: 0.08
