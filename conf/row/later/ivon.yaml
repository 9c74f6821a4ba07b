# @package _global_
defaults:
  - override /posterior: ivon
