name: precomputed
width: auto # the number of values in a stored frame; auto reads it from the files
frame_seconds: 0.01 # the time from one stored frame to the next
stack: 1
log_spectra: false # whether a frame is one log spectrum, such as a filterbank without deltas
normalise: corpus # or utterance
brings: # conditional defaults
  # Other frames have no frequency axis.
  - when: {augment: speech, features.log_spectra: false}
    values: {augment.warp: 0, augment.frequency_masks: 0}
