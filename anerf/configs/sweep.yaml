# anerf sweep study=NAME [KEY=VALUE ...]
# Beside the keys below, it takes those of `anerf train` (for every run), those of `anerf synth` as
# synth.KEY=VALUE (for every scene), and hydra/launcher=joblib, submitit_slurm or submitit_local.
defaults:
  - _self_
  - study: methods # or baseline, views, brdf, pattern, robustness; or your own FILE.yaml

out: null    # the sweep's folder, which studies can share; null is runs/sweep, or runs/sweep-quick
quick: false # small images, few points and short runs: it ends in minutes
captures: null # a folder of captures, in place of the rendered scenes
assets: null # a folder of glTF, GLB, OBJ or Mitsuba files, or of a folder for each, which are rendered as the scenes
meshes: null # a folder of other methods' meshes, METHOD/SCENE.ply, which become rows too
scenes: null # such as [basins,plant], in place of the study's own
models: null # such as [surface], in place of the study's own
only: null   # plan lists the runs; scenes renders them; report rebuilds the tables from the run folders

when_quick: # what quick=true adds, where a model has the key
  synth: [rig.width=320, rig.height=320, rig.fx=444.444, views.train=16, views.test=1]
  train: [train.steps=300, model.rays=4096, extract.points=500000, protocol.min_samples=50000]
