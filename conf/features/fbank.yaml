name: fbank
sample_rate: ${data.sample_rate}
bins: 23
stack: 3
