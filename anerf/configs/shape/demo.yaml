kind: demo               # a worn die with bowls, grooves and a hole
size: ${rig.object_size} # the longest side of its box, in metres
centre: [0, 0, 0]        # of its box, in metres; the cameras look here
cells: 144               # marching cubes along that side
path: null               # for shape=mesh
up: z
