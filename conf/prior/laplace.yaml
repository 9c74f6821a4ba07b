name: laplace
mean: null # adapted
b: null # adapted
scope: global # or layer: adapted to each block of weights
