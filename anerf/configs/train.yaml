defaults:
  - _self_
  - protocol: default
  - logger: none     # or wandb
  - model: surface   # or activenerf
  - quality: null    # or high
  - experiment: null # or passive, no_brdf

out: null      # the run folder; null is runs/SCENE-HASH, where the hash is of the settings
seed: 0
device: auto   # a GPU if there is one; or cpu, cuda, cuda:N
backend: numba # the compiled kernels; torch is their slow, plain twins
threads: null  # null uses every core

data:
  path: null   # the scene's folder; null renders the demo scene
  views: null  # 12 for that many well-spread views, [0,2,4] for those positions; null for all
  downscale: 2 # train on the mean of this many pixels each way
  projector:
    intrinsics: null # [fx,fy,cx,cy] or [fx,fy,cx,cy,width,height]; null is the camera's
    rotation: null   # projector to camera, as a rotation vector in degrees; null is the capture's

train:
  steps: ???      # the length of the whole schedule; each model has its own default
  checkpoints: 10 # over the run, and at least one every five minutes

extract:
  subdivisions: 1 # marching cubes runs on the field's grid, halved this many times
  points: 2000000 # in points.ply

scored_train_views: 3 # training views that get image and depth scores; held-out views all do
