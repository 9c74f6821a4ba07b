# @package _global_
defaults:
  - override /augment: speech

protocol:
  name: modern
  estimator: reparam
  timit_split: kaldi
  brings: # conditional defaults
    - when: {features: [fbank, mfcc, spectrogram]}
      values: {features.normalise: utterance}
    - when: {features: fbank}
      values: {features.bins: 40}
    - when: {model: [lstm, rnn]}
      values: {model.size: auto, model.layers: auto, model.init_std: 0.06}
    - when: {optimizer: adam}
      values: {optimizer.lr: 0.0015, optimizer.sigma_lr: 0.001}
    # A pretrained encoder has done most of the work, so a small network is enough.
    - when: {features: whisper, model: [lstm, rnn]}
      values: {model.size: 128, model.layers: 1}
    # A warm start needs fewer epochs and a lower learning rate.
    - when: {trainer.init_from: fixed}
      values: {trainer.schedule_epochs: 30}
    - when: {trainer.init_from: fixed, optimizer: adam}
      values: {optimizer.lr: 0.001}
    # These are each method's own values. A post-hoc posterior shares its point estimate's.
    - when: {posterior: &point [delta, temperature, laplace, swag], prior: gauss, prior.var: fixed}
      values: {prior.var: 0.03}
    - when: {posterior: *point, prior: laplace, prior.b: fixed}
      values: {prior.b: 0.16}
    - when: {posterior: gauss, posterior.sigma: null}
      values: {posterior.init_sigma: 0.03}
    - when: {posterior: gauss, posterior.sigma: fixed}
      values: {posterior.sigma: 0.06}
    - when: {posterior: dropout}
      values: {posterior.p: 0.1}
    # These values differ on Whisper's features.
    - when: {features: whisper, posterior: *point, prior: gauss, prior.var: fixed}
      values: {prior.var: 0.00333}
    - when: {features: whisper, posterior: gauss, posterior.sigma: fixed, prior: gauss}
      values: {posterior.sigma: 0.04}
    - when: {features: whisper, prior: spike_slab}
      values: {prior.l: 6}
    - when: {features: whisper, posterior: laplace, model: [lstm, rnn]}
      values: {posterior.blocks: "*.input"}
    # IVON's steps grow with sigma squared, so over a long schedule sigma must move slowly.
    # Its learning rate suits this batch size: on a smaller one, its weights grow and its error
    # rises.
    - when: {posterior: ivon}
      values: {optimizer.lr: 0.08, optimizer.curvature_rate: 0.00007, trainer.batch_size: 8}

trainer:
  precision: bfloat16
  batch_size: auto
  complexity_weight: auto
  phones_per_weight: 2.5
  schedule_epochs: auto
  max_epochs: ${trainer.schedule_epochs}
  patience: 200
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
  lm_beside: true
