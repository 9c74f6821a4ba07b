name: an4
root: null
sample_rate: 16000
