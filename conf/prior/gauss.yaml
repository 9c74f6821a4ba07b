name: gauss
mean: null # null means that it is fitted to the posterior
var: null # null means that it is fitted to the posterior
scope: global # or layer, which fits a prior to each block of weights
brings: # conditional defaults
  - when:
      prior.scope: layer
      posterior: gauss
      posterior.sigma: null
      optimizer: adam
      typed.users_file: false
    values: {posterior.init_sigma: 0.0595, optimizer.lr: 0.00265, optimizer.sigma_lr: 0.0133}
