"""CTC decoders, n-grams, voting, error rates and calibration, in NumPy."""
