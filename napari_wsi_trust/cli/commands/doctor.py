"""Show the versions, the device in use, and why not a faster one."""

import platform
from argparse import ArgumentParser, Namespace
from contextlib import suppress

PACKAGES = ("napari-wsi-trust", "napari", "PyQt5", "PyQt6", "timm", "huggingface-hub", "openslide-bin", "tifffile")


def add_arguments(command: ArgumentParser) -> None:
    """It takes none."""


def run(options: Namespace) -> int:
    """Print the findings. Nothing is downloaded."""
    from importlib import metadata

    print(f"System: {platform.platform()}")
    print(f"Python: {platform.python_version()}")
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            print(f"{package}: {metadata.version(package)}")

    # After the versions, which a user needs most when torch does not load.
    import torch

    from napari_wsi_trust.encoder.devices import best_precision, try_devices
    from napari_wsi_trust.encoder.download import on_disk
    from napari_wsi_trust.encoder.int8.linear import is_exact_here
    from napari_wsi_trust.encoder.presets import DINOV2

    print(f"torch: {torch.__version__}")
    trials = list(try_devices())
    print(f"Device in use: {next(trial.name for trial in trials if not trial.fault)}")
    for trial in trials:
        if trial.fault:
            print(f"Not in use: {trial.fault}")
    if len(trials) == 1:
        print("No graphics card was found that PyTorch can use: that takes NVIDIA's or Apple's.")
    precision = str(best_precision(torch.device("cpu"))).removeprefix("torch.")
    integers = "int8 and " if is_exact_here() else ""
    lack = "" if integers else ", since 8-bit integers need VNNI instructions and torch's kernels for them"
    print(f"On the CPU: {torch.get_num_threads()} thread(s), in {integers}{precision}{lack}")
    weights = on_disk(DINOV2.source, DINOV2.weights_file, DINOV2.revision)
    print(f"Default encoder: {weights or 'not downloaded yet; the first analysis fetches it'}")
    return 0
