Read from file: "a.mp3"
Save as WAV file: "p.wav"
