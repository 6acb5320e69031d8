# @package _global_
# The paper's density model, made fast. model=paper is the authors' own configuration.
model:
  name: activenerf
  active: true       # use the projector's images
  brdf: true         # the BRDF head
  rays: 4096         # a step
  encoding: hashgrid # or frequency
  hashgrid:
    levels: 6        # of two features each
    coarsest: 12     # vertices across the scene's box
    growth: 1.6      # from one level to the next
    log2_size: 17    # a level with more vertices than 2 to this power is hashed
  frequencies: 8     # of encoding=frequency
  size:
    samples: 8            # on a training ray, over the stretch that is neither empty nor hidden
    rendered_samples: 24  # likewise, for images and depth maps
    occupancy: 64         # the occupancy grid has about this many cells, cubed
    width: 32             # of the three small networks
    features: 7           # that the field hands to the radiance and BRDF heads
    texels_per_pixel: 1.5 # of the pattern, each way
  stages:       # when each begins, as a share of the steps
    brdf: 0.03
    joint: 0.06 # the on images also move the geometry
  hardening:    # over this share of the steps, the last four weights below grow to their full size
    start: 0.12
    end: 0.6
  rates:
    encoding: 0.04
    networks: 5e-3
    pattern: 0.05
    stray_light: 0.01
    backdrop: 0.01
  decay:             # of every rate
    start: 0.4
    factor: 20
  stray_light_starts: 0.2
  steps_per_refresh: 32 # of the occupancy grid
  small_error: 0.1   # of an image's mean level: errors under it are squared
  weights:           # beside the active term's 1
    ambient: 0.3     # it is 1 in a passive run
    mask: 4.0        # opacity against the mask, or else the rough solid's silhouette
    haze: 0.3        # against half-opaque rays, where neither says if the object is there
    distortion: 0.2  # draws each ray's weight to one place
    smoothness: 0.05 # of the normals
  cuda:              # auto uses the library on a GPU if it loads; or always, never
    tinycudann: auto # for the hash grid
    nerfacc: auto    # for stepping through the occupancy grid
train:
  steps: 2000
