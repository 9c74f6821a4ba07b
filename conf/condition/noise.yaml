name: noise
snr: 10 # dB
path: null # a recording of noise, or a folder of them; else pink noise is generated
