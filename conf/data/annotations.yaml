name: annotations
root: null # recordings with their TextGrid or ELAN files
tier: null # else the tiers called phones (or words, for a lexicon or characters), or the only one
aligned: false # whether to read files that `vinn align` wrote and in which nobody changed a label
speaker_folder: null # 2 for DAY/SPEAKER/; else the first folder, unless that is ambiguous
lexicon: null
units: phones # or ipa, or characters
splits_from: null # a run whose validation and test speech is held out again
title: null # the corpus's name in reports; else taken from the path
sample_rate: 16000
