# @package _global_
protocol:
  name: quick
  estimator: reparam
  timit_split: kaldi
  brings: # conditional defaults
    - when: {features: [fbank, mfcc, spectrogram]}
      values: {features.normalise: utterance}

trainer:
  batch_size: 4
  complexity_weight: auto
  schedule_epochs: 100
  max_epochs: ${trainer.schedule_epochs}
  patience: 50
  select: error
  gauss_trains_on_valid: false
  stop_on: any
  rescore_train: true
  max_gradient_norm: 25
  max_weight_gradient: null
  max_fisher_gradient: null
  max_sigma_fall: null

decoding:
  method: best_path
