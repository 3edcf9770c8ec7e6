"""Measuring a model on labelled cases."""
