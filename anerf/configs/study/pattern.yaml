name: pattern
question: What does it cost to learn the pattern, against knowing it?
synth: [views.train=24, views.test=1]
models:
  surface: {scenes: [basins, still_life], seeds: 3}
  activenerf: {scenes: [basins], seeds: 1}
variants:
  learned: []
  known: [model.pattern.path=SCENE/truth_pattern.png, model.pattern.fixed=true] # SCENE/ is each run's capture
axes:
  - name: pattern
    key: synth.pattern
    values: [dots, stripes]
    quick_values: [dots]
    train: [] # for every run on this axis
