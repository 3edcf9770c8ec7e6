"""Saving a result in another program's format, or into a folder without overwriting what is not its own."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_wsi_trust.annotations.asap import asap_text
from napari_wsi_trust.annotations.imagescope import imagescope_text
from napari_wsi_trust.annotations.qupath import geojson_text
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.report import report_text
from napari_wsi_trust.files import stem_of, write_text
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.store import RESULT_SUFFIX, load_result, origin_of, save_result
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


def export(result: Result, folder: Path, names: Sequence[str] = (), work: str = "") -> tuple[Path, Path]:
    """Write the model's opinion as `<name>.trust.h5` and `<name>.geojson`.

    The name is the first of `names`, or else the slide's own counted up, that belongs neither to another analysis nor
    to a GeoJSON that someone has changed. `earlier_export` finds the files again by `work`.
    """
    candidates = itertools.chain(names, _counted_up(stem_of(result.slide.path)))
    pairs = (_files_named(name, folder) for name in candidates)
    result_path, geojson_path = next(pair for pair in pairs if _may_write(result, *pair))
    text = geojson_text(result, Review())
    save_result(result, result_path, _seal(work, text.encode()))
    write_text(geojson_path, text)
    return result_path, geojson_path


def earlier_export(folder: Path, names: Sequence[str], work: str) -> tuple[Result, Path] | None:
    """The result of this very work and its file, if that and its GeoJSON are still as they were written."""
    for result_path, geojson_path in (_files_named(name, folder) for name in names):
        with suppress(TrustError, OSError):
            if _seal(work, geojson_path.read_bytes()) == origin_of(result_path)[1]:
                return load_result(result_path), result_path
    return None


def reserve_names(slides: Iterable[Path], folder: Path) -> dict[Path, list[str]]:
    """For each resolved path, the names of its earlier results and then a free one.

    No name goes to two slides, so they can be exported in any order, by any process, with the same outcome.
    """
    names: dict[Path, list[str]] = {slide: [] for slide in slides}
    stems = {slide: stem_of(slide) for slide in names}
    own_stems = set(stems.values())
    files = sorted(path.name for path in folder.iterdir())
    for name in (file.removesuffix(RESULT_SUFFIX) for file in files if file.endswith(RESULT_SUFFIX)):
        may_be_ours = name in own_stems or name.rpartition("-")[0] in own_stems
        if may_be_ours and (slide := origin_of(_files_named(name, folder)[0])[0]) in names:
            names[slide].append(name)
    taken = {file.casefold() for file in files}  # Many file systems ignore letter case.
    counters = {stem: _counted_up(stem) for stem in own_stems}
    # Slides with earlier results seldom use their free name, so they choose last and leave no gaps.
    for slide in sorted(names, key=lambda slide: bool(names[slide])):
        for name in counters[stems[slide]]:
            wanted = {path.name.casefold() for path in _files_named(name, folder)}
            if taken.isdisjoint(wanted) and (name == stems[slide] or name not in own_stems):
                taken |= wanted
                names[slide].append(name)
                break
    return names


def _counted_up(stem: str) -> Iterator[str]:
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


def _files_named(name: str, folder: Path) -> tuple[Path, Path]:
    return folder / f"{name}{RESULT_SUFFIX}", folder / f"{name}.geojson"


def _seal(work: str, geojson: bytes) -> str:
    """It covers the GeoJSON, which is written second: a run that is killed between the two has not done its work."""
    return hashlib.sha256(work.encode() + geojson).hexdigest()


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
