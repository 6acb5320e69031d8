# @package _global_
# What a depth camera offers: its two imagers matched, and the depths fused. Nothing is learned or refined.
model:
  name: stereo
  active: true   # match the on images; false matches the off images
  resolution: 96 # images are rendered from about this many cells, cubed; the mesh follows extract.fusion
train:
  steps: 1
extract:
  fusion:
    voxels: 192
    truncation: 3
