name: swag
blocks: null # null means all of them
epochs: 10 # after the point estimate
lr_share: 1 # their constant learning rate, as a share of optimizer.lr
rank: 10
scale: 0.5 # of the covariance
brings: # conditional defaults
  - when: {typed.prior: null, typed.row: null}
    values: {prior: uniform} # so that it starts from maximum likelihood
