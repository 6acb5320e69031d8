run: null      # the run folder
plugin: null   # the file that defines its model, if that is not stock
split: train   # or val, test
out: null      # a folder for each view goes here; null is RUN/renders/SPLIT
data:
  path: null      # where the run's capture is now, if it has moved
  downscale: null # 1 is full resolution; null is the training's
device: auto
backend: numba
threads: null
