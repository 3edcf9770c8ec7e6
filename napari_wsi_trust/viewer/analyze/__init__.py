"""The Analyze dock."""
