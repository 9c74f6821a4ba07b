# @package _global_
defaults:
  - override /posterior: laplace
  - override /prior: uniform

title: Laplace approximation
