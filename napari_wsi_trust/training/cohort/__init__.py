"""Reading a cohort sheet, and dividing its cases into folds."""
