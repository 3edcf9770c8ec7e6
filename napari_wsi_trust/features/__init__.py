"""From pixels to features: tiling, storing, and feature files."""
