# anerf check data.path=SCENE
defaults:
  - _self_
  - data: default
  - experiment: null # or passive

model: # as in `anerf train`
  active: true
  refine: {poses: true, projector: true, exposure: true}

out: null # the folder for cameras.png and contact_sheet.png; null is runs/check-SCENE
threads: null # null uses every core
