# @package _global_
# Strong texture.
defaults: [common/all, _self_]

seed: 5
shape:
  kind: gourd
  size: 2.2
  cells: 224
material:
  texture: 0.92
