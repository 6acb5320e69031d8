# How surfaces are scored. Lengths are in metres; docs/evaluation.md has every formula.
voxel: 0.003 # chamfer_mm, shared_chamfer_mm and p_*mm compare clouds downsampled to voxels of this size
thresholds: [0.01, 0.05] # one p_*mm for each
fscore_thresholds: [0.001, 0.002, 0.005, 0.01] # one precision, recall and F-score for each
box: null # [xmin, ymin, zmin, xmax, ymax, zmax] in the truth's frame: only points inside are scored
align: none # register the prediction first: none, icp (from where it is) or global (from anywhere)
align_scale: false # let the registration change the prediction's size too
align_distance: null # fitness and RMSD count points nearer than this; null is 1% of the truth's size
min_samples: 300000 # a mesh is sampled at half a voxel, with at least this many points
max_samples: 2000000 # and at most this many
seed: 0 # of the sampling
check_units: true # refuse surfaces whose sizes suggest a mistake in their units
