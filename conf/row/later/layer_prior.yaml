# @package _global_
defaults:
  - override /posterior: gauss
  - override /prior: gauss

prior:
  scope: layer
