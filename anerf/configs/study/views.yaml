name: views
question: How many views does it take? Each set holds the smaller ones, and all are scored over the same region.
synth: []
models:
  surface: {scenes: [basins, still_life], seeds: 3}
  activenerf: {scenes: [basins], seeds: 1}
variants:
  active: []
axes:
  - name: views
    key: data.views
    values: [4, 8, 16, 40, 100]
    quick_values: [8, 12, 16]
    train: [] # for every run on this axis
