# @package _global_
defaults:
  - override /posterior: gauss
  - override /prior: gauss

posterior:
  sigma: 0.075
