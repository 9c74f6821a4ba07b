# @package _global_
defaults:
  - override /posterior: temperature
  - override /prior: uniform

title: Temperature scaling
