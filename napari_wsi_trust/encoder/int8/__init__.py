"""The encoder in 8-bit integers, for CPUs."""
