# @package _global_
# For model=surface: full resolution, a finer grid, more rays and more steps.
data:
  downscale: 1
model:
  rays: 16384
  most_effort: 4
  size:
    resolution: 144
    levels: 5
    cells_across_thin_parts: 8
    most_refinement: 1.3
    finest_cell: 1.3
    width: 24
    texels_per_pixel: 1.0
  rates:
    levels: [0.2, 1, 1.8, 2, 1.6]
  starts:
    plane_sweeps: [0.08, 0.15, 0.22]
  weights: # these and the scales are for pixels of half the width
    eikonal: 0.01 # over so many updates, less would let a thin wall's two faces drift together
    smoothness: 0.003
    fairness: 0.25
    shading: 0.6
  scales:
    chord: 10
    relief: 0.008
    blur: 0.8
    footprint: 0.65
    usual_noise: 0.043
  intricate:
    resolution: 1.7
    rays: 2
train:
  steps: 800
