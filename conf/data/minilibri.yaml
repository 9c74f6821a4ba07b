name: minilibri
root: null # any folder above train-clean-5; else it is downloaded into the cache
split: ${protocol.timit_split}
sample_rate: 16000
