defaults:
  - rig: d415        # or nerf
  - shape: demo      # or sphere, mesh
  - pattern: dots    # or stripes, image
  - material: matte  # or glossy, textured
  - _self_
  - preset: null     # or desk, demo
  - suite: null      # a scene of the benchmark: basins, plant, bracket, relief, gourd, chair, kettle,
                     # still_life, clockwork, mill; or asset, for your own shape.path

out: null     # the scene folder to write; null puts it in the cache
seed: 0       # moves the cameras, the dots, the textures, the noise, and the details of a suite's shape
room: false   # a textured table and backdrop; masks and truth still cover the object only
ambient: 0.4  # the room's light, where a dot's peak at rig.distance is 1
threads: null # null uses every core; the images do not depend on it
variant: scalar # of Mitsuba. llvm is quicker, with other noise, and needs LLVM 19 or later; auto takes it if so

views:
  train: 24
  val: 2
  test: 2
  min_elevation: 10 # degrees above the horizon
  max_elevation: 70
  jitter: 0.04      # how much distance and aim vary, as a share of rig.distance

markers: # loose on the table, so they need room=true
  count: 0
  size: 0.05          # the side of the black square, in metres
  dictionary: 6x6_250 # OpenCV's name, such as 4x4_50 or apriltag_36h11

files: # the RealSense layout can do without each of these, as a hand-held capture does
  off_images: true
  poses: true
  masks: true

sensor:
  blur: 0.6         # the lens: a Gaussian's standard deviation, in pixels
  shot_noise: 0.01  # standard deviation at full scale, as a share of it
  read_noise: 0.002 # standard deviation in the dark, likewise
  exposure: 0.8     # the level of a typical view's brightest dots; over 1 they saturate
  speckle: 0.0      # the laser's grain, new in every image: its standard deviation, as a share of the projector's light
  right_gain: 1.0   # the right imager's, as a multiple of the left one's

tracing:
  samples: 8            # paths a pixel, for each of the two lights; rounded up to fill a grid
  bounces: 2            # after the first hit; 0 is direct light only
  ambient_samples: null # another number for the ambient light
  aim_at_sky: true      # false aims only at the lamp, and finds the sky by bouncing, which leaves less noise
