"""Telling whether a piece of work is the very one that an earlier run did."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.parts import files_of, find_slides, fingerprint

RELEASE = version("napari-wsi-trust")


def work_key(path: Path, *settings: object) -> str:
    """Of an input's content, the settings and the release. It holds no path, so inputs and results can move."""
    if not path.exists():
        raise TrustError(f"{path} does not exist; check the path.")
    if path.is_dir() and not find_slides(path):
        raise TrustError(f"The folder {path} holds no slides or images; check the path.")
    # The fingerprint only samples a file, so its time of change counts too.
    changed_ns = sorted(file.stat().st_mtime_ns for file in files_of(path))
    described = fingerprint(path), changed_ns, settings, RELEASE
    return hashlib.sha256(repr(described).encode()).hexdigest()


def model_key(folder: Path) -> str:
    """Of its weights and settings, without loading them."""
    return content_key(sorted([*folder.glob("[!.]*.json"), *folder.glob("[!.]*.safetensors")]))


def content_key(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
