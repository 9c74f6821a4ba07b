name: gauss
mean: null # adapted
var: null # adapted
scope: global # or layer: adapted to each block of weights
brings:
  - when:
      prior.scope: layer
      posterior: gauss
      posterior.sigma: null
      optimizer: adam
      typed.users_file: false
    values: {posterior.init_sigma: 0.0595, optimizer.lr: 0.00265, optimizer.sigma_lr: 0.0133}
