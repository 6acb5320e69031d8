# plugin=FILE.py makes each model in that file a model=NAME.
defaults:
  - _self_
  - data: default
  - protocol: default
  - logger: none     # or wandb
  - model: surface   # or activenerf, paper, neus, stereo
  - quality: null    # or high; draft, for model=surface and neus
  - experiment: null # or passive, no_brdf

out: null      # the run folder; null is runs/SCENE-HASH, where the hash is of the settings
seed: 0
device: auto   # a GPU if one passes a quick check; or cpu, cuda, cuda:N
backend: numba # the compiled kernels; torch is their slow, plain twins
threads: null  # null uses every core

train:
  steps: ???     # the length of the whole schedule; each model has its own default
  checkpoints: 1 # over the run, and at least one every half minute
  start_from: null # a run on the same capture, whose model is trained on, at the rates of the schedule's last 40%

extract:
  method: auto    # level_set for model=surface and neus, else fusion, which every model can use
  subdivisions: 1 # level_set: marching cubes runs on the field's grid, halved this many times
  fusion:         # of a depth map for each training view
    depth: heaviest # the sample of most weight; or expected, threshold
    threshold: 0.3  # depth=threshold takes the first sample of this optical depth across a pixel's width
    voxels: 192     # along the longest side of the scene's box
    truncation: 4   # in voxels
    least_views: 1  # that must see a voxel; or all, if there are fewer
  points: null    # in points.ply; null is one a square millimetre, from 200,000 to 2,000,000

score:
  truth: true    # against SCENE/truth.ply, which needs Open3D; false leaves that to `anerf eval run=RUN`
  train_views: 3 # training views that get image and depth scores; held-out views all do
  previews: 4    # times that training reports PSNR, a picture and its distance from the truth; 0 to 100
