name: whisper
model: openai/whisper-base # a name on Hugging Face, or a folder
layer: last # or a number, from 1
sample_rate: 16000
normalise: corpus # or utterance; the encoder's output does not depend on the level
brings: # conditional defaults
  # An encoder's frames have no frequency axis.
  - when: {augment: speech}
    values: {augment.warp: 0, augment.frequency_masks: 0}
  # Each frame depends on the whole utterance. A network that must first learn how common the blank
  # is may therefore memorise its phones and emit them at the wrong times.
  - when: {model: [lstm, rnn]}
    values: {model.init_blank: 5}
