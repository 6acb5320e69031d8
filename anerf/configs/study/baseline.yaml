name: baseline
question: How far from the camera should the projector be?
synth: [views.train=24, views.test=1]
models:
  surface: {scenes: [basins, still_life], seeds: 3}
  activenerf: {scenes: [basins], seeds: 1}
variants:
  active: []
axes:
  - name: baseline_m
    key: synth.rig.baseline
    values: [0, 0.01, 0.05, 0.25, 0.5, 1]
    quick_values: [0, 0.05, 0.25]
    train: [] # for every run on this axis
