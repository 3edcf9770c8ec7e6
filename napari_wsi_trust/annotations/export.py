"""Saving a result in another program's format, or into a folder without overwriting what is not its own."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from napari_wsi_trust.annotations.asap import asap_text
from napari_wsi_trust.annotations.imagescope import imagescope_text
from napari_wsi_trust.annotations.qupath import geojson_text
from napari_wsi_trust.annotations.report import report_text
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import stem_of, write_text
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.store import RESULT_SUFFIX, load_result, save_result
from napari_wsi_trust.result.types import Result


@dataclass(frozen=True)
class Format:
    label: str
    suffix: str
    other_suffixes: tuple[str, ...] = ()


FORMATS = {
    "qupath": Format("QuPath GeoJSON", ".geojson", (".json",)),
    "asap": Format("ASAP XML", ".xml"),
    "imagescope": Format("ImageScope XML", ".xml"),
    "report": Format("HTML report", ".html", (".htm",)),
}


def export_text(result: Result, review: Review, format: str, *, uncropped: bool = False) -> str:
    """`format` is a key of FORMATS. `uncropped` is for an image that was added to QuPath with --no-crop."""
    if format == "qupath":
        return geojson_text(result, review, uncropped=uncropped)
    return {"asap": asap_text, "imagescope": imagescope_text, "report": report_text}[format](result, review)


def export_as(result: Result, review: Review, format: str, path: Path, *, uncropped: bool = False) -> None:
    """Replaces `path`, so the caller asks first."""
    write_text(path, export_text(result, review, format, uncropped=uncropped))


def export(result: Result, folder: Path) -> tuple[Path, Path]:
    """Write the model's opinion as `<name>.trust.h5` and `<name>.geojson`.

    The name is counted up while it belongs to another analysis, or to a GeoJSON that someone has changed.
    """
    stem = stem_of(result.slide.path)
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    pairs = ((folder / f"{name}{RESULT_SUFFIX}", folder / f"{name}.geojson") for name in names)
    result_path, geojson_path = next(pair for pair in pairs if _may_write(result, *pair))
    text = geojson_text(result, Review())
    save_result(result, result_path)
    write_text(geojson_path, text)
    return result_path, geojson_path


def _may_write(result: Result, result_path: Path, geojson_path: Path) -> bool:
    if not result_path.exists():
        return not geojson_path.exists()
    try:
        earlier = load_result(result_path)
    except TrustError:
        return False
    if _subject(earlier) != _subject(result):
        return False
    return not geojson_path.exists() or geojson_path.read_bytes() == geojson_text(earlier, Review()).encode()


def _subject(result: Result) -> tuple[object, ...]:
    slide = result.slide
    return slide.path, slide.fingerprint, slide.mpp, slide.scope, result.task, result.model_digest
