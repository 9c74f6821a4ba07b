name: speech
warp: 0.12 # the most that the frequency axis is stretched or shrunk
tempo: 0.15 # likewise, the time axis
shift: true # start at a random frame of the first stack
frequency_masks: 2
frequency_mask_share: 0.15 # of the bins, at most, in each
time_masks_per_second: 1
time_mask_seconds: 0.08 # at most, in each
