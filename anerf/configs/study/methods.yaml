name: methods
question: What do the projector's images add to each model?
synth: [] # for every scene
models: # each one's scenes, and how many seeds it gets at the default point
  surface:
    {scenes: [basins, plant, bracket, relief, gourd, chair, kettle, still_life, clockwork, mill], seeds: 1}
  activenerf: {scenes: "${..surface.scenes}", seeds: 1}
  stereo: # its scenes get a right imager, with the projector halfway, as in a D415
    {scenes: "${..surface.scenes}", seeds: 1, synth: [rig.layout=realsense, rig.right=0.5]}
  neus: {scenes: "${..surface.scenes}", seeds: 1}
variants: # each is run at every value of every axis
  active: []
  passive: [experiment=passive]
axes: []
