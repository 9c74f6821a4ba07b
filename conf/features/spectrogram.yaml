name: spectrogram
sample_rate: 16000
window: 254
hop: 127
stack: 1
normalise: corpus # or utterance
