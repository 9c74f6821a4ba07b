name: room
seconds: 0.5 # the reverberation time (RT60) of a generated room
path: null # an impulse response, or a folder of them; else one is generated
