name: whisper
model: openai/whisper-base # a name on Hugging Face, or a folder
layer: last # or a number, from 1
sample_rate: 16000
normalise: corpus # or utterance; the encoder hears every level alike
brings:
  # Its frames have no frequency axis.
  - when: {augment: speech}
    values: {augment.warp: 0, augment.frequency_masks: 0}
  # Each frame knows of the whole utterance, so a network that must first learn how common the
  # blank is may settle on saying its phones at the wrong times, by heart.
  - when: {model: [lstm, rnn]}
    values: {model.init_blank: 5}
