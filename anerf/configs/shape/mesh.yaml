kind: mesh
path: null               # the mesh file
size: ${rig.object_size} # the longest side of its box, in metres; null keeps the file's size
centre: [0, 0, 0]        # of its box, in metres; null keeps the file's place
up: z                    # the file's upward axis, z or y; y is turned to z
cells: null              # for procedural shapes
