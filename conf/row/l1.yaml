# @package _global_
defaults:
  - override /posterior: delta
  - override /prior: laplace

prior:
  mean: 0
  b: 1/12
