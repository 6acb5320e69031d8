# @package _global_
# Sharp edges and holes.
defaults: [common/all, _self_]

seed: 3
shape:
  kind: bracket
  size: 2.2
  cells: 384
material:
  albedo: 0.6
  gloss: 0.1
  roughness: 0.35
