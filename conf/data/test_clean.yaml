name: test_clean
root: null # any folder above test-clean; else it is downloaded into the cache
sample_rate: 16000
