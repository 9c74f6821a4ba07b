name: manifest
path: null
title: null # the corpus's name in reports; else taken from the path
sample_rate: 16000
