"""One model of the rig, and one solver for it, to which each kind of evidence adds its misses."""
