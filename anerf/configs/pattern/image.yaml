defaults: [dots, _self_]

kind: image
path: null # read as linear light, and stretched over the projector's field
floor: 0.0 # the light where the image is black, as a share of its white
