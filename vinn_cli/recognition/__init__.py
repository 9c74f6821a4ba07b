"""A network with its posterior and features: batches, losses, decoding and evaluation."""
