"""The columns of the tables that the kernels pass on, which have a row for each ray. Vectors take three."""

# Of `pixels`, as in a `PixelTable`.
VIEW, U, V, ON, OFF, SATURATED, COVERAGE, OUTLINE_DISTANCE = range(8)

# Of `hits`, and of their gradient `d_hits`. GAP is the field at the traced point. Its gradient moves only the
# field, and that in GAP_BY_POSE only the rig.
POINT, NORMAL, TANGENTS, GAP, GAP_BY_POSE = 0, 3, 6, 8, 9
DIFFERENTIABLE_COLUMNS = 10
DIRECTION, TO_LIGHT, LIGHT_DISTANCE, DISTANCE, SHARE = 10, 13, 16, 17, 18
HIT_COLUMNS = 19

# Of `terms`, which are summed over each view's rays.
D_WORLD_FROM_CAMERA, D_ORIGIN_IN_PROJECTOR, D_EXPOSURE, D_SCALE, D_OFFSET, D_INFLATION = 0, 12, 15, 16, 17, 19
MISFIT_CHANGE, MISFIT_RAYS = 20, 21
ACTIVE_LOSS, AMBIENT_LOSS, SMOOTHNESS_LOSS, EIKONAL_LOSS, OUTLINE_LOSS, EDGES_LOSS = range(22, 28)
TERM_COLUMNS = 28
