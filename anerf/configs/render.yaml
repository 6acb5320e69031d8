run: null      # the run folder
plugin: null   # the file that defines its model, if that is not stock
split: train   # or val, test
path: null     # orbit writes a video from around the object, in place of a split's images
out: null      # null is RUN/renders/SPLIT; for a video, FILE.mp4 or FILE.webm, and null is RUN/renders/orbit.mp4
orbit:
  frames: 120 # for one turn, at 24 a second
  size: 400   # pixels across each of the four panels
data:
  path: null      # where the run's capture is now, if it has moved
  downscale: null # 1 is full resolution; null is the training's
device: auto
backend: numba
threads: null
