# @package _global_
# Your own shape.path=FILE, at the size of NeRF's Lego.
defaults:
  - common/all
  - override /shape: mesh
  - _self_

shape:
  size: 1.9433
