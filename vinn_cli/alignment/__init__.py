"""Forced alignment and phone boundaries, as `vinn align` finds them."""
