name: laplace
mean: null # adapted
b: null # adapted
