kind: sphere
size: ${rig.object_size} # the diameter, in metres
centre: [0, 0, 0]        # in metres; the cameras look here
cells: 96                # marching cubes along the diameter
path: null               # for shape=mesh
up: z
