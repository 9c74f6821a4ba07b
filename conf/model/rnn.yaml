name: rnn
size: 64
layers: 1
bidirectional: true
init_std: 0.1
init_blank: 0 # added to the blank's initial bias
