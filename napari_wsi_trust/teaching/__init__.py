"""Teaching tissue classes with a brush, and measuring their areas."""
