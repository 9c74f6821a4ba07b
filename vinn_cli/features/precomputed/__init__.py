"""Frames that another program has computed, from NumPy's and Kaldi's files."""
