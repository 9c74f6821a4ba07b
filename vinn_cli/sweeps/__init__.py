"""Sweeps and searches: launching their jobs, and showing their progress."""
