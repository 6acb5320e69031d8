# @package _global_
# For model=surface: full resolution, a finer grid, more rays and more steps.
data:
  downscale: 1
model:
  rays: 16384
  most_effort: 1.5
  size:
    resolution: 144
    levels: 5
    cells_across_thin_parts: 8
    most_refinement: 1.3
    finest_cell: 1.3
    feature_resolution: 40
    width: 32
    texels_per_pixel: 1.0
  rates:
    pattern: 0.05 # each texel gets fewer rays
  weights:
    smoothness: 0.003 # this and the scales are for pixels of half the width
    fairness: 0.12
  scales:
    chord: 8
    blur: 0.65 # they are sharper
train:
  steps: 1000
