"""From files to samples, with fingerprints and degradations of those samples."""
