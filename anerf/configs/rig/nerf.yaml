layout: blender  # or realsense
width: 800
height: 800
fx: 1111.111
fy: ${.fx}
cx: null         # null is the image's centre, the only one that this layout can hold
cy: null
baseline: 0.25   # metres from the camera to the projector, along the camera's x; may be 0
further_baselines: [] # likewise for further emitters, each with a pattern of its own
right: null      # metres from the camera to a right imager, likewise; needs layout=realsense
distance: 4.0    # metres from the camera to the object's centre
object_size: 1.8 # metres; shapes are scaled to it
