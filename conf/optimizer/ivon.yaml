name: ivon
lr: 0.0514
momentum: 0.9
curvature_rate: 0.000184 # one minus beta 2 of Shen et al. (2024)
