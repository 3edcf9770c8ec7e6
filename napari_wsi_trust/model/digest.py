"""Telling one model from another without loading it."""

import functools
import hashlib
from pathlib import Path

from napari_wsi_trust.model.config import CONFIG_FILE

WEIGHTS_FILE = "weights.safetensors"


def model_digest(folder: Path) -> str:
    """Return twelve digits that change with any weight or setting, whatever the folder is called."""
    statuses = [(folder / name).stat() for name in (WEIGHTS_FILE, CONFIG_FILE)]
    return _digest(folder.absolute(), tuple((each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in statuses))


@functools.lru_cache
def _digest(folder: Path, _statuses: object) -> str:
    settings = (folder / CONFIG_FILE).read_bytes().replace(b"\r", b"")  # Git may add these on Windows.
    return hashlib.sha256((folder / WEIGHTS_FILE).read_bytes() + settings).hexdigest()[:12]
