# Later entries win, and what is typed on the command line wins over all of them.
defaults:
  - _self_
  - posterior: gauss
  - prior: gauss
  - features: fbank
  - augment: none
  - model: lstm
  - data: prompts
  - optimizer: adam
  - protocol: quick
  - row: null

seed: 0
runs_dir: results/runs

# The protocol sets the rest of these two sections.
trainer:
  samples: 1
  complexity_warmup: 0
  phones_per_weight: null
  threads: 1
  device: auto
  kernels: compiled
  precision: float32
  init_from: null
  tensorboard: false

decoding:
  blank_threshold: 0.995
  beam_width: 10
  lm_order: 4
  lm_weight: auto # chosen on the validation set
  lm_beside: false # whether a run is scored by beam search too
