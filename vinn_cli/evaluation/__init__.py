"""Scoring finished models on held-out speech."""
