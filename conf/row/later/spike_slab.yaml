# @package _global_
defaults:
  - override /posterior: spike_slab
  - override /prior: spike_slab
