name: ivon
init_sigma: 0.0445
brings: # conditional defaults
  - values: {optimizer: ivon}
  - when: {prior: gauss, typed.prior: null, typed.row: [null, later/ivon]}
    values: {prior.mean: 0, prior.var: 0.0204}
