"""From a cohort sheet to a model."""
