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
  stop_on: valid
  rescore_train: false
  max_gradient_norm: null
  # These guards against divergence are not in the paper.
  max_weight_gradient: 100
  max_fisher_gradient: 10
  max_sigma_fall: 0.5

decoding:
  method: prefix_search
