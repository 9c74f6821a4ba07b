name: sgd
lr: 0.0001
momentum: 0.9
sigma_lr: ${.lr}
sigma_space: linear
