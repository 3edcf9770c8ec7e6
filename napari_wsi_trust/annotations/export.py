"""Saving a result and its GeoJSON into a folder, without overwriting what is not its own."""

import itertools
from pathlib import Path

from napari_wsi_trust.annotations.qupath import write_geojson
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import stem_of
from napari_wsi_trust.result.store import RESULT_SUFFIX, load_result, save_result
from napari_wsi_trust.result.types import Result


def export(result: Result, folder: Path) -> tuple[Path, Path]:
    """Write `<name>.trust.h5` and `<name>.geojson`, counting the name up while it belongs to something else."""
    stem = stem_of(result.slide.path)
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    pairs = ((folder / f"{name}{RESULT_SUFFIX}", folder / f"{name}.geojson") for name in names)
    result_path, geojson_path = next(pair for pair in pairs if _may_write(result, *pair))
    save_result(result, result_path)
    write_geojson(result, geojson_path)
    return result_path, geojson_path


def _may_write(result: Result, result_path: Path, geojson_path: Path) -> bool:
    if not result_path.exists():
        return not geojson_path.exists()
    try:
        earlier = load_result(result_path)
    except TrustError:
        return False
    return _subject(earlier) == _subject(result)


def _subject(result: Result) -> tuple[object, ...]:
    return result.slide.path, result.slide.fingerprint, result.task, result.model_digest
