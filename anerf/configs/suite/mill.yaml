# @package _global_
# Lattices, railings, tiles and cobbles, in eight materials.
defaults: [common/all, _self_]

seed: 10
shape:
  kind: mill
  size: 1.95
  cells: null
material: # of the plaster; the other parts have their own
  albedo: 0.85
