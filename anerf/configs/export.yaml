run: null      # the run folder
plugin: null   # the file that defines its model, if that is not stock
out: null      # a .stl or .3mf file, in millimetres; or .ply, .obj or .glb, in metres. null is RUN/part.stl
frame: upright # it stands on z = 0, centred, with its sides along the axes; world keeps the place of mesh.ply
triangles: null # at most this many, such as 20000; null keeps them all
device: auto
backend: numba
threads: null
