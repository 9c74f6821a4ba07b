name: ivon
lr: 0.01
momentum: 0.9
curvature_rate: 0.0001 # one minus the paper's beta 2
