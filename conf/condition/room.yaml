name: room
seconds: 0.5 # in which a generated echo falls by 60 dB
path: null # an impulse response, or a folder of them; else one is generated
