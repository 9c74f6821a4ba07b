name: noise
snr: 10 # the signal-to-noise ratio, in dB
path: null # a recording of noise, or a folder of them; else pink noise is generated
