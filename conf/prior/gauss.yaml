name: gauss
mean: null # adapted
var: null # adapted
