name: fbank
sample_rate: ${data.sample_rate}
bins: 23
stack: 3
deltas: 0
energy: false
normalise: corpus # or utterance
