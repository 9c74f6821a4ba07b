"""Feature extractors, their cache, normalisation and augmentation."""
