# anerf check data.path=SCENE
defaults:
  - _self_
  - data: default

out: null # the folder for cameras.png and contact_sheet.png; null is runs/check-SCENE
threads: null # null uses every core
