"""What the docks are built from."""
