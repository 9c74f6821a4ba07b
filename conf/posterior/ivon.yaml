name: ivon
init_sigma: 0.0445
brings: # unless you choose otherwise
  optimizer: ivon
  prior: {name: gauss, mean: 0, var: 0.0204}
