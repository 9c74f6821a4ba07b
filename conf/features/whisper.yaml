name: whisper
model: openai/whisper-base # a name on Hugging Face, or a folder
layer: auto # from 1; auto follows the encoder's depth
sample_rate: 16000
normalise: utterance # or corpus
brings:
  # Its frames have no frequency axis.
  - when: {augment: speech}
    values: {augment.warp: 0, augment.frequency_masks: 0}
