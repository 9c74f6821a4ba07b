# @package _global_
defaults:
  - override /features: spectrogram
  - override /model: mdlstm
  - override /optimizer: sgd

protocol:
  name: paper
  estimator: fisher
  timit_split: graves

trainer:
  batch_size: 1
  complexity_weight: 1
  schedule_epochs: null
  max_epochs: null
  patience: 100
  select: loss
  gauss_trains_on_valid: true
  max_gradient_norm: null

decoding:
  method: prefix_search
