layout: realsense # or blender, which needs fx = fy and a central principal point
width: 1280
height: 720
fx: 892.4
fy: ${.fx}
cx: 642.5         # pixel centres are at integers; null is the image's centre
cy: 354.5
baseline: 0.02625 # metres from the camera to the projector, along the camera's x; may be 0
further_baselines: [] # likewise for further emitters, each with a pattern of its own
right: null       # metres from the camera to a right imager, likewise; a D415's is at 0.055
distance: 0.42    # metres from the camera to the object's centre
object_size: 0.16 # metres; shapes are scaled to it
