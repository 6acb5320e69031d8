# @package _global_
# Fine relief.
defaults: [common/all, _self_]

seed: 4
shape:
  kind: relief
  size: 2.15
  cells: 288
material:
  albedo: 0.7
