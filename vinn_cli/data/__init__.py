"""Corpora as utterances with labels and features, in training, validation and test sets."""
