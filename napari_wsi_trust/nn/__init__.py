"""The networks of both papers, the patch encoder and the model folder. Knows no slides."""
