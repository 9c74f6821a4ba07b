name: dropout
p: 0.2
brings: # unless you choose otherwise
  prior: {name: gauss, mean: 0, var: 0.1}
