# @package _global_
# Thin rods and leaves.
defaults: [common/all, _self_]

seed: 2
shape:
  kind: plant
  size: 2.2
  cells: 448
material:
  albedo: 0.5
  gloss: 0.05
  texture: 0.3
