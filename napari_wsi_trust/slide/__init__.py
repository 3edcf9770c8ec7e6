"""Pixels at a scale, coordinates and the tissue mask. No torch, no Qt."""
