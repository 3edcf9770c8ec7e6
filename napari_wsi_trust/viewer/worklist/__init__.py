"""The Worklist dock."""
