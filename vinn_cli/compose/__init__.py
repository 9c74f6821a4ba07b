"""Composition of each job's settings from command-line overrides and conf/.

No other package resolves a default.
"""
