"""The reference implementation, in ordinary PyTorch, which the other back ends must match."""
