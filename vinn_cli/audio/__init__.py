"""Reading audio files into samples, with fingerprints and degradations of those samples."""
