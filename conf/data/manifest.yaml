name: manifest
path: null # one file, or a folder with a file for each split
valid_path: null
test_path: null
lexicon: null
units: phones # or ipa, or characters
splits_from: null # a run whose validation and test speech is held out again
title: null # the corpus's name in reports; else taken from the path
sample_rate: 16000
