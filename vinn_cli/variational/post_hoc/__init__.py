"""Post-hoc posteriors, which are fitted to a finished point estimate."""
