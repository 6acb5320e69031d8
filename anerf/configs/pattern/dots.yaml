kind: dots   # a jittered hexagonal lattice, like a D415's
pitch: 9.0   # from one to the next, in camera pixels
width: 0.15  # the Gaussian profile's standard deviation, as a share of the pitch
jitter: 0.06 # the standard deviation of each one's position, likewise
angle: 14.0  # degrees from the image's axes
floor: 0.1   # the light between them, as a share of the peak
path: null   # for pattern=image
