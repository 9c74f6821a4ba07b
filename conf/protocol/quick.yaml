# @package _global_
protocol:
  name: quick
  estimator: reparam
  timit_split: kaldi

trainer:
  batch_size: 4
  complexity_weight: auto
  schedule_epochs: 100
  max_epochs: ${trainer.schedule_epochs}
  patience: 50
  select: error
  gauss_trains_on_valid: false
  max_gradient_norm: 25

decoding:
  method: best_path
