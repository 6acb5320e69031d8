# @package _global_
model:
  name: surface
  active: true # use the projector's images
  brdf: true   # let reflectance depend on the angles
  rays: 8192   # a step
  rays_at_flanks: 0.73 # the share that goes where the dots are steep; the rest are spread evenly
  most_effort: 5      # updates that a step may take, while the surface still moves, or the images are many
  size:
    resolution: 96             # the distance grid has about this many cells, cubed
    levels: 4                  # of its pyramid
    cells_across_thin_parts: 6 # the grid is refined to give them that,
    most_refinement: 1.7       # by at most this factor
    finest_cell: 1.1           # pixels: it is never finer than this
    feature_resolution: 36     # as resolution, for the grid of material features
    texture_resolution: 64     # and for the fine texture of an intricate object, or a capture without off images
    width: 16                  # of the two small networks
    texels_per_pixel: 1.2      # of the pattern, each way
  pattern:
    path: null   # an image of the pattern, or a run folder that learned it, to start from
    fixed: false # keep it as it is
  refine:           # these are corrected, and calibration.json holds the result
    poses: true
    projector: true # its position
    exposure: true  # of each view
  rates: # at their highest
    shape: 7e-3
    levels: [0.6, 1.8, 2, 1.6] # factors on that, from the finest level; the middle ones dig hollows
    inflation: 0.014 # of the whole surface; in pixels, as are poses and projector
    pattern: 0.04
    features: 0.017
    texture: 0.03
    networks: 0.009
    stray_light: 0.01
    sheen: 5e-3
    poses: 0.06
    projector: 0.5
    exposure: 3e-3
    noise: 0.05     # of the noise level and the masks' misfit
  decay:            # of every rate
    start: 0.4
    factor: 45
  starts:                      # as shares of the run
    shape: 0.05                # until a first pattern has formed, the dots would push the surface anywhere
    fine_levels: [0.36, 0.23]    # the finest level, the next, ...; a measured first shape does not wait
    plane_sweeps: [0.12, 0.22] # the images are matched again, to free the shape where it locked on to a wrong dot
    rig: 0.2                   # any earlier, and it would bend to fit dents that are not yet carved
    stray_light: 0.35          # until the dents are carved, their shading is a guide that it would explain away
    paint: 0.3                 # from here the texture's parallax places the surface too, where the dots need help
    fairness: 0.4              # any earlier, and it would hold back the carving
  weights: # beside the active term's 1
    ambient: 0.2
    outline: 0.03
    edges: 0.008
    eikonal: 0.004
    edge_eikonal: 0.04 # in its place, where occluding edges learn
    smoothness: 0.002
    fairness: 0.16
    rig: 0.01
    shading: 0.3 # how hard shading turns the normals; 1 is its true gradient
  scales:
    least_incidence: 0.22 # a cosine: pixels that see the surface more edge-on are left out
    small_error: 0.05    # of the mean of on − off: errors under it are squared
    crease: 0.4          # radians: a normal that turns much more has crossed a real edge
    chord: 5             # pixels over which the curvature should change little
    kink: 0.03           # radians: a chord that is much further from an arc has crossed real relief
    relief: 0.004        # contrast in the room's light that halves the fairness
    ridge: 0.25          # a slope that falls much further short of 1 is inside a thin part
    exact_mask: 0.25     # pixels: a mask with this misfit gets half the confidence
    exact_rig: 0.25      # pixels: a correction that moves the object much further is hardly held back
    axial_weight: 0.03   # the say of a view's shift along its axis, which images hardly fix, in keeping the world's frame
    mask_slack: 4        # pixels by which any mask may be off
    edge_reach: 0.6      # pixels: an edge much farther from the silhouette is some other edge
    blur: 0.88           # pixels: of the images, by the lens and the pixels' own area
    footprint: 0.45      # pixels: the standard deviation of a pixel that an occluding edge cuts in two
    usual_noise: 0.03    # of the mean of on − off: the noise at which smoothness has its stated weight
    usual_flanks: 0.011  # of it too: what a pixel of depth changes it by. With more, shading pulls harder
    at_rest: 2.9         # updates' strides: a surface that moves further in 5% of the run gets more updates
  intricate: # factors for an object that is covered in detail of a few pixels; a smooth one has 1
    resolution: 2 # of the distance grid
    rays: 3
    ambient: 5    # on that weight, once the texture's parallax has joined
    shading: 0.6  # likewise
train:
  steps: 300
