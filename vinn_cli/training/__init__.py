"""The loop, the update, optimisers and stopping."""
