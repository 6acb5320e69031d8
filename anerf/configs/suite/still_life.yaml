# @package _global_
# Several glossy objects that shadow each other.
defaults: [common/all, _self_]

seed: 8
shape:
  kind: still_life
  size: 2.4
  cells: 288
material:
  gloss: 0.2
  roughness: 0.2
