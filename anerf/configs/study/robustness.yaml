name: robustness
question: How much noise can the images and the poses carry?
synth: [views.train=24, views.test=1]
models:
  surface: {scenes: [basins, still_life], seeds: 3}
variants:
  active: []
axes:
  - name: shot_noise
    key: synth.sensor.shot_noise
    values: [0.01, 0.1, 0.4]
    quick_values: [0.01, 0.1]
    train: [] # for every run on this axis
  - name: pose_noise_deg
    key: pose_noise # each camera turns by this angle, and moves as far as the turn moves its aim (RMS)
    values: [0, 0.1, 0.4]
    quick_values: [0.1]
    train: [protocol.align=icp] # the poses' mean error moves the whole scene, which no image can show
