name: spike_slab
groups: rows
sigma_lr_share: 0.03 # of optimizer.sigma_lr: a sigma that outruns its means shuts its gate for good
init_sigma: null # for each group, small enough that its gate starts open
