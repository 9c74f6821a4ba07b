name: gauss
sigma: null # learned
init_sigma: 0.075
estimator: ${protocol.estimator}
