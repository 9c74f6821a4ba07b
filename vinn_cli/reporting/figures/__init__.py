"""Figures, as wide as a paper's column, that survive printing in grey."""
