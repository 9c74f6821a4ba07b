name: dropout
p: 0.115
brings: # unless you choose otherwise
  optimizer: {name: adam, lr: 0.00181}
  prior: {name: gauss, mean: 0, var: 0.704}
