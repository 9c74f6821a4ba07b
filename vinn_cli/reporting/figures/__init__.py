"""Figures that are as wide as a paper's column, and can be read when printed in grey."""
