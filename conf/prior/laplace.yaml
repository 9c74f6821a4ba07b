name: laplace
mean: null # null means that it is fitted to the posterior
b: null # the scale; null means that it is fitted to the posterior
scope: global # or layer, which fits a prior to each block of weights
