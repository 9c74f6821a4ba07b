"""From CTC logits to labels, with n-grams, voting, error rates and calibration."""
