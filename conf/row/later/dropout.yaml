# @package _global_
defaults:
  - override /posterior: dropout
