"""Writing a result for people and for other programs."""
