"""The training loop, with its data, its schedule and its stopping rule."""
