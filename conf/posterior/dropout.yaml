name: dropout
blocks: null # null means all of them
p: 0.115
brings: # conditional defaults
  - when: {optimizer: adam, typed.optimizer: null, typed.row: [null, later/dropout]}
    values: {optimizer.lr: 0.00181}
  - when: {prior: gauss, typed.prior: null, typed.row: [null, later/dropout]}
    values: {prior.mean: 0, prior.var: 0.704}
