kind: stripes
pitch: 12.0  # from one to the next, in camera pixels
width: 0.15  # the Gaussian profile's standard deviation, as a share of the pitch
jitter: 0.12 # the standard deviation of each one's position, likewise
angle: 0.0   # degrees from vertical
floor: 0.1   # the light between them, as a share of the peak
path: null   # for pattern=image
