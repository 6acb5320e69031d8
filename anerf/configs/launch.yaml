# What Hydra's launchers sweep over: the position of a job in a sweep's list.
defaults:
  - _self_
  - override hydra/job_logging: none # Each run keeps its own log and config.
  - override hydra/hydra_logging: none

job: 0

hydra:
  output_subdir: null
  sweep:
    subdir: ""
  job:
    name: anerf
