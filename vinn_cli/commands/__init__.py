"""The commands, each a module with `add_arguments` and `run`, and the helpers that they share."""
