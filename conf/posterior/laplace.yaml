# The Laplace approximation, which is no relative of prior=laplace.
name: laplace
blocks: null # null means all of them
precision: auto # of its Gaussian prior; auto chooses it on the validation set
brings: # conditional defaults
  - when: {typed.prior: null, typed.row: null}
    values: {prior: uniform} # so that it starts from maximum likelihood
