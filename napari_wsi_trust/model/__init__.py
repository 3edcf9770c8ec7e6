"""A trained model: its settings, its weights and its folder."""
