"""Limits, temperatures and thresholds, from cases that a model has not seen."""
