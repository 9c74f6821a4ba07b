"""Recurrent networks as functions of one flat weight vector."""
