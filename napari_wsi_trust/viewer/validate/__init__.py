"""The Validate dock."""
