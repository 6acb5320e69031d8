# @package _global_
# The paper's density model, made fast. model=paper is the authors' own configuration.
model:
  name: activenerf
  active: true       # use the projector's images
  brdf: true         # the BRDF head
  rays: 3072         # a step
  encoding: hashgrid # or frequency
  hashgrid:
    levels: 6        # of two features each
    coarsest: 12     # vertices across the scene's box
    growth: 1.6      # from one level to the next
    log2_size: 17    # a level with more vertices than 2 to this power is hashed
  frequencies: 8     # of encoding=frequency
  rays_at_flanks: 0.7 # the share of the rays that goes where the dots are steep
  size:
    samples: 7             # on a training ray through fog, over the stretch that is neither empty nor hidden
    rendered_samples: 12   # likewise, for images and depth maps, and to find a settled surface
    occupancy: 64          # the occupancy grid has about this many cells, cubed
    width: 16              # of the three small networks
    features: 4            # for the radiance and BRDF heads
    feature_resolution: 40 # as occupancy, for their grid
    texels_per_pixel: 1.5  # of the pattern, each way
  pattern:
    path: null   # an image of the pattern, or a run folder that learned it, to start from
    fixed: false # keep it as it is
  stages:       # when each begins, as a share of the steps
    brdf: 0.03
    joint: 0.06 # the on images also move the geometry
  hardening:    # over this share of the steps, mask, haze, distortion and smoothness grow to their full weights
    start: 0.12
    end: 0.45
  settling:     # over this share the fog becomes a surface: normals and outline join, mask and distortion leave
    start: 0.4
    end: 0.6
  rates:
    encoding: 0.04
    features: 0.03
    networks: 5e-3
    pattern: 0.05
    shift: 5e-3 # of the whole pattern, in texels
    stray_light: 0.01
    backdrop: 0.01
  decay:             # of every rate
    start: 0.55
    factor: 20
  stray_light_starts: 0.2
  steps_per_refresh: 32 # of the occupancy grid
  small_error: 0.05  # of an image's mean level: errors under it are squared
  large_error: 0.5   # errors much over it, such as shadows, pull less and less
  level_blur: 4      # pixels over which the brightness around a pixel is taken; 0 does without
  weights:           # beside the active term's 1
    ambient: 0.2     # it is 1 in a passive run
    mask: 4.0        # opacity against the mask, or else the rough solid's silhouette
    outline: 0.3     # the densest point of a ray against the same
    haze: 0.3        # against half-opaque rays, where neither says if the object is there
    distortion: 0.1  # draws each ray's weight to one place
    smoothness: 0.02 # of the normals
  intricate:        # factors for an object that is covered in detail of a few pixels; a smooth one has 1
    resolution: 2.2 # of the hash grid, by more levels, and of the occupancy grid
    features: 3.5   # on feature_resolution
    samples: 2.3
    rays: 2
    effort: 1.7     # updates a step
    ambient: 5      # on that weight
    priors: 0.2     # on distortion and smoothness
    settling: 2.5   # on its start: only a fog shows two surfaces in one pixel
  cuda:              # auto uses the library on a GPU if it loads; or always, never
    tinycudann: auto # for the hash grid
    nerfacc: auto    # for stepping through the occupancy grid
train:
  steps: 1000
extract:
  fusion: # one field's depth maps agree closely, so the band can be thinner than a leaf
    voxels: 320
    truncation: 2.5
