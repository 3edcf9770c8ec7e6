"""The one test of whether a piece of work is the very one that was done before: its key is the same."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model.digest import model_digest
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.slide.identity import digest_of, file_key
from napari_wsi_trust.slide.parts import find_slides, slide_exists
from napari_wsi_trust.verdict import standing

RELEASE = version("napari-wsi-trust")


def work_key(path: Path, *settings: object) -> str:
    """Return a key for an input's content, the settings and the release. It holds no path, so files can move."""
    try:
        content = file_key(path)
    except (FileNotFoundError, TrustError):
        if not slide_exists(path):
            raise TrustError(f"{path} does not exist; check the path.") from None
        if path.is_dir() and not find_slides(path):
            raise TrustError(f"The folder {path} holds no slides or images; check the path.") from None
        raise
    return digest_of(content, settings, RELEASE)


def analysis_key(path: Path, request: AnalysisRequest) -> str:
    """Return a key for all that decides a verdict. The device does not."""
    return work_key(
        path,
        model_state(request),
        request.task,
        request.mpp,
        request.effort.value,
        request.site,
        request.region and content_key([request.region]),
        request.scope,
    )


def model_state(request: AnalysisRequest) -> tuple[str, str]:
    """Return what changes when the request's model does, or its validations at the request's lab."""
    return model_digest(request.model_folder), standing.stamp(request.model_folder, request.site)


def content_key(files: Iterable[Path]) -> str:
    """Return a key for the whole content of these files."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
