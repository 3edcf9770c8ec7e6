"""Open napari with the Analyze dock."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.cli.window import has_display, open_window
from napari_wsi_trust.errors import TrustError


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("slide", type=Path, nargs="?", metavar="SLIDE", help="a slide, an image or a result file")


def run(options: Namespace) -> int:
    if not has_display():
        raise TrustError("There is no display to open a window on; use `wsi-trust analyze` instead.")
    return open_window(options.slide, analyze=False)
