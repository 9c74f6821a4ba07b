# @package _global_
defaults:
  - override /posterior: delta
  - override /prior: gauss

prior:
  var: 0.1
