"""A model, the posterior that gives models, and their scoring and use."""
