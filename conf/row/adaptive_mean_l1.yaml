# @package _global_
defaults:
  - override /posterior: delta
  - override /prior: laplace

prior:
  b: 1/12
