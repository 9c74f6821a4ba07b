_target_: encoder.Encoder
sample_rate: 16000
model: facebook/wav2vec2-base-960h
layer: 8
