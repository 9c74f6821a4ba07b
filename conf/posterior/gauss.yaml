name: gauss
blocks: null # null means all of them
sigma: null # null means that it is learned
init_sigma: 0.075
estimator: ${protocol.estimator}
