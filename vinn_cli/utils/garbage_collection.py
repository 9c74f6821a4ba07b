"""Keeping Python's garbage collector out of the way while a process starts."""

import gc


def collect_rarely() -> None:
    """Call this before importing torch, which makes a million objects that all stay alive."""
    gc.set_threshold(200_000)
