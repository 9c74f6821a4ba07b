name: kaldi
root: null # holds the folders train, dev and test
lexicon: null
units: phones # or ipa, or characters
splits_from: null # a run whose validation and test speech is held out again
title: null # the corpus's name in reports; else taken from the path
sample_rate: 16000
