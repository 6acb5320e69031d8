# @package _global_
# Bare metal: no diffuse light at all.
defaults: [common/all, _self_]

seed: 7
shape:
  kind: kettle
  size: 2.2
  cells: 256
material:
  gloss: 1.0
  roughness: 0.25
