"""What an analysis found, and its file. No torch, no Qt."""
