# @package _global_
# Teeth, spokes and holes, layer behind layer, in six materials.
defaults: [common/all, _self_]

seed: 9
shape:
  kind: clockwork
  size: 2.2
  cells: null
material: # of the frame; the other parts have their own
  albedo: 0.45
  gloss: 0.02
