path: null   # the scene's folder, or a .db3, .bag or .mcap recording, or a ROS 2 bag; for training, null renders the demo scene
views: null  # 12 for that many well-spread views, [0,2,4] for those positions; null for all
downscale: 2 # train on the mean of this many pixels each way
masks: true  # false ignores the masks on disk
right: true  # false ignores the right imager
box: null    # [xmin,ymin,zmin,xmax,ymax,zmax] around the object, in metres; null finds it
undo_applied_transform: true # false stays in the world that nerfstudio's applied_transform and applied_scale made
far_is_background: true # in a Blender depth.png that serves as the mask; false takes a backdrop at 5.5 m or more for object
markers:     # they give the poses, if the capture has none
  size: null # the side of their black square, in metres; needed only with one imager

# Below, null is what the capture's files and layout say.
layout: null      # realsense, blender, nerfstudio, colmap or nerf
white_level: null # the value at which the sensor clips, such as 16383 for 14 bits
orientation: null # what the calibration is for: the images upright by their EXIF tags, or as stored; tiffs_upright turns only TIFFs
calibration: null # a run's calibration.json, in place of the capture's poses and projector position
poses:
  direction: null # camera_to_world or world_to_camera
  axes: null      # opencv (y down, z forward) or opengl (y up, z back)
  units: null     # m, cm, mm, or the metres in one unit
projector:
  position: null   # [x,y,z] in metres, in the camera's frame: x right, y down, z forward
  further_emitters: null # [[x,y,z],...], likewise, if it has several, each with its own pattern
  intrinsics: null # [fx,fy,cx,cy] or [fx,fy,cx,cy,width,height]; null is the camera's
  rotation: null   # projector to camera, as a rotation vector in degrees

ignore_checks: [] # checks that only warn, such as [moved,poses]; each fault names its check
