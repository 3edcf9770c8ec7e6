"""Examples from slides and feature files, whose term holds only for the whole."""
