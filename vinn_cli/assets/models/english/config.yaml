posterior:
  name: gauss
  sigma: null
  init_sigma: 0.03
  estimator: reparam
prior:
  name: gauss
  mean: null
  var: null
  scope: global
model:
  name: lstm
  size: 128
  layers: 1
  bidirectional: true
  init_std: 0.06
  init_blank: 5.0
data:
  name: minilibri
  root: null
  split: kaldi
  sample_rate: 16000
features:
  name: whisper
  model: openai/whisper-base
  layer: 6
  sample_rate: 16000
  normalise: corpus
  digest: 12b6658429bbac550d2bd5f4a0f07037
augment:
  name: speech
  warp: 0.0
  tempo: 0.15
  shift: true
  frequency_masks: 0
  frequency_mask_share: 0.15
  time_masks_per_second: 1.0
  time_mask_seconds: 0.08
optimizer:
  name: adam
  lr: 0.0015
  sigma_lr: 0.001
  sigma_space: log
protocol:
  name: modern
  estimator: reparam
  timit_split: kaldi
trainer:
  max_epochs: 20
  patience: 200
  schedule_epochs: 20
  batch_size: 8
  samples: 1
  complexity_weight: auto
  phones_per_weight: 2.5
  complexity_warmup: 0
  select: error
  gauss_trains_on_valid: false
  max_gradient_norm: 25.0
  max_weight_gradient: null
  max_fisher_gradient: null
  max_sigma_fall: null
  stop_on: any
  rescore_train: true
  init_from: null
  tensorboard: false
  threads: 1
  device: auto
  kernels: compiled
  precision: bfloat16
decoding:
  method: best_path
  blank_threshold: 0.995
  beam_width: 10
  lm_order: 4
  lm_weight: auto
  lm_beside: true
seed: 0
runs_dir: results/runs/minilibri-whisper
