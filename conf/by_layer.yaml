# What prior.scope=layer brings to adaptive weight noise under Adam, unless you type otherwise.
posterior:
  init_sigma: 0.0595
optimizer:
  lr: 0.00265
  sigma_lr: 0.0133
