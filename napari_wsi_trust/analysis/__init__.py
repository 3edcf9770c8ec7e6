"""From a slide to a verdict."""
