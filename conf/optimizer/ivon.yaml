name: ivon
lr: 0.0514
momentum: 0.9
curvature_rate: 0.000184 # one minus the paper's beta 2
