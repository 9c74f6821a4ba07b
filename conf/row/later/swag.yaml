# @package _global_
defaults:
  - override /posterior: swag
  - override /prior: uniform

title: SWAG
