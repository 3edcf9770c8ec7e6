"""What a command checks before it opens the viewer."""

import os
import sys

from napari_wsi_trust.errors import TrustError


def has_display() -> bool:
    """Return whether a window can be opened."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def require_qt() -> None:
    """Say how to install Qt if it is missing."""
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise TrustError(
            'The viewer needs Qt; install the extra with `pip install ".[pyqt6]"` in the checkout.'
        ) from error
