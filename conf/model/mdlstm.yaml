# @package _global_
defaults:
  - override /features: spectrogram

model:
  name: mdlstm
  cells: [2, 10, 50]
  tanh_sizes: [6, 20]
  windows: [[2, 4], [2, 4], [1, 4]] # time x frequency
  gradient_clip: 1
  init_std: 0.1
