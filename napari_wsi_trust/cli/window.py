"""Opening the viewer from a command."""

import os
import sys
from pathlib import Path

from napari_wsi_trust.errors import TrustError


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def open_window(path: Path | None, *, analyze: bool) -> int:
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise TrustError(
            'The viewer needs Qt; install the extra with `pip install ".[pyqt6]"` in the checkout.'
        ) from error
    from napari_wsi_trust.viewer.app import run

    run(path, analyze=analyze)
    return 0
