"""Teach a classifier of tissue from outlines, to measure areas with."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(command: ArgumentParser) -> None:
    """Add the sheet and the options of teaching."""
    command.add_argument("sheet", type=Path, metavar="SHEET", help="with the columns slide, region and perhaps mpp")
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the classifier")
    command.add_argument("--encoder", default="dinov2-middle", help="a preset, timm name, Hub id or folder")
    command.add_argument("--tile-mpp", type=float, default=1.0, metavar="X", help="µm per pixel to look at (default 1)")
    command.add_argument("--device", default="auto", help="auto (default), cpu, cuda or mps")


def run(options: Namespace) -> int:
    """Save the classifier, and name its classes."""
    from napari_wsi_trust.training.teach import teach_from_sheet

    classes = teach_from_sheet(
        options.sheet, options.out, encoder=options.encoder, tile_mpp=options.tile_mpp, device=options.device
    )
    print(f"Wrote {options.out}, with the classes {', '.join(classes)}. It is not validated.")
    return 0
