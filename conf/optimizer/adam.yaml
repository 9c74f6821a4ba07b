name: adam
lr: 0.003
sigma_lr: 0.01
sigma_space: log
