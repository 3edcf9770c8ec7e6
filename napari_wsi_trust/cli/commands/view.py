"""Open napari with the Analyze dock."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.cli.window import has_display, require_qt
from napari_wsi_trust.errors import TrustError


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's options."""
    command.add_argument("slide", type=Path, nargs="?", metavar="SLIDE", help="a slide, an image or a result file")


def run(options: Namespace) -> int:
    """Open the window, and return when it is closed."""
    if not has_display():
        raise TrustError("There is no display to open a window on; use `wsi-trust analyze` instead.")
    require_qt()
    from napari_wsi_trust.viewer import app

    app.run(options.slide)
    return 0
