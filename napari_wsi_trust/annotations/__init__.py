"""Annotations and results in the forms that other programs use, one module a format."""
