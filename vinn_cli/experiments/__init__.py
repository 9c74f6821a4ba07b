"""A run's life: claimed, trained, resumed, extended, pruned and published."""
