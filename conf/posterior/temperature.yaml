name: temperature
brings: # conditional defaults
  - when: {typed.prior: null, typed.row: null}
    values: {prior: uniform} # so that it starts from maximum likelihood
