"""Fitting each part of the network."""
