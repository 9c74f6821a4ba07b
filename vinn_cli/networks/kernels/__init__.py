"""Compiled CPU twins of the plain PyTorch networks and of the CTC loss."""
