# @package _global_
defaults:
  - override /posterior: gauss
  - override /prior: uniform

posterior:
  sigma: 0.075
