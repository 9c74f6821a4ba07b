"""Corpora, features, decoding and scoring."""
