# @package _global_
defaults:
  - override /posterior: delta
  - override /prior: gauss

prior:
  mean: 0
  var: 0.1
