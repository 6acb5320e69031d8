# @package _global_
# Blank and concave.
defaults: [common/all, _self_]

seed: 1
shape:
  kind: basins
  size: 2.0
  cells: 224
