name: timit
root: null
split: ${protocol.timit_split}
sample_rate: 16000
