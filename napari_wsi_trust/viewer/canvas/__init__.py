"""The slide and all that is drawn on it."""
