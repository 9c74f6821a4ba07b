"""Building and loading a `Model`, which decodes, and a `Learner`, which has a posterior."""
