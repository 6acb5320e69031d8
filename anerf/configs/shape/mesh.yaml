kind: mesh
path: null               # a glTF, GLB, OBJ, Mitsuba scene (.xml), or a bare mesh such as a PLY
size: ${rig.object_size} # the longest side of its box, in metres; null keeps the file's size
centre: [0, 0, 0]        # of its box, in metres; null keeps the file's place
up: auto                 # the file's upward axis, z or y; auto is y for glTF and Mitsuba, and otherwise z
own_materials: true      # the file's, where it has them; material= or a material.* key turns this off
cells: null              # for procedural shapes
