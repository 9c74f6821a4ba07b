"""The life cycle of a run: its checks, training, resumption, pruning and results."""
