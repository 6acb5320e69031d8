# anerf eval pred=FILE truth=FILE out=DIR     any cloud or mesh against any other
# anerf eval pred=FOLDER truth=FILE out=DIR   a folder of them, into DIR/scores.csv
# anerf eval run=RUN                          a run's checkpoint, again
# anerf eval run=A against=B                  two runs on disjoint views, for a capture without truth
defaults:
  - protocol: default
  - _self_

pred: null # PLY, PCD, OBJ, OFF, STL, GLB, 3MF, STEP, LAS, LAZ, NPY, or a table (XYZ, XYZN, ASC, PTS, CSV, TSV, TXT); or a folder of them
truth: null # a file; or, for a folder of predictions, a folder of files with the same names
pred_units: null # m, cm, mm, um, in or ft; null is what the file says, or else m
truth_units: null
pred_columns: null # a table's x, y and z, by number from 1 or by name, such as [2,3,4]; null goes by its header
truth_columns: null
match: "*" # which files of a folder are predictions, such as */mesh.ply
max_points: 25000000 # a file with more is refused before it is read
run: null
plugin: null # the file that defines the run's model, if that is not stock
against: null
data:
  path: null # with pred: score only what this capture's cameras see; with run: where its capture is now
  # With pred, how to read that capture, as in `anerf check --help`. A run remembers its own.
  layout: null
  calibration: null
  poses: {direction: null, axes: null, units: null}
  undo_applied_transform: true
  markers: {size: null}
  orientation: null
out: null # the folder for metrics.json, report.html and errors.ply
# For scoring a run's checkpoint, as in training:
extract: # null keeps the run's own; a change needs out=
  method: null
  subdivisions: null
  fusion: {depth: null, threshold: null, voxels: null, truncation: null, least_views: null}
  points: null
device: auto
backend: numba
threads: null
