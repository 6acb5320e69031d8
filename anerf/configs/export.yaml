run: null      # the run folder
out: null      # a .stl or .3mf file, in millimetres; or .ply, .obj or .glb, in metres. null is RUN/part.stl
frame: upright # it stands on z = 0, centred, with its sides along the axes; world keeps the place of mesh.ply
device: auto
backend: numba
threads: null
