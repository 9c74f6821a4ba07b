name: spike_slab
blocks: null # null means all of them
groups: rows
# A share of optimizer.sigma_lr. A sigma that outruns its means shuts its gate for good.
sigma_lr_share: 0.03
init_sigma: null # null gives each group a value small enough that its gate starts open
