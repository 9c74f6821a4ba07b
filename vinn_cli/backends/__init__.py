"""Where and how a run computes. `base` has the interface, and `choice` picks a back end."""
