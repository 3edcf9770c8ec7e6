"""The patch encoder: loading it, its presets, and the devices that it runs on."""
