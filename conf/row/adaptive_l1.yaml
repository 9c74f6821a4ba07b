# @package _global_
defaults:
  - override /posterior: delta
  - override /prior: laplace
