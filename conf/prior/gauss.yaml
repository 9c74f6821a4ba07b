name: gauss
mean: null # adapted
var: null # adapted
scope: global # or layer: adapted to each block of weights
