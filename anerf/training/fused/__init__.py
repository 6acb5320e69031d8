"""`SurfaceObjective` again, as a few kernels with the derivatives written out.

It is here only for speed: read `surface_objective.py` first, which is its twin. A change to either must be
made in both, and `tests/surface/test_fused.py` compares every loss and gradient. A name that starts with d_
is a gradient.
"""
