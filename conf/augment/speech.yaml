name: speech
warp: 0.12 # the most that the frequency axis is stretched or shrunk
tempo: 0.15 # the same for the time axis
shift: true # start at a random frame of the first stack
frequency_masks: 2
frequency_mask_share: 0.15 # the largest share of the bins that one mask covers
time_masks_per_second: 1
time_mask_seconds: 0.08 # the longest that one mask lasts
