"""The napari side. Nothing here may import torch: inference runs in the worker process."""
