name: brdf
question: What does the BRDF head add, from matte to glossy?
synth: [views.train=24, views.test=1]
models:
  surface: {scenes: [basins, still_life], seeds: 3}
variants:
  head: []
  no_head: [experiment=no_brdf]
axes:
  - name: gloss
    key: synth.material.gloss
    values: [0, 0.2, 0.7]
    quick_values: [0, 0.7]
    train: [] # for every run on this axis
