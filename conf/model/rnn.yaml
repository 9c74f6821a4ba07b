name: rnn
size: 64
layers: 1
bidirectional: true
init_std: 0.1
