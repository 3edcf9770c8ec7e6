"""The pathologist's opinion of a slide. It is kept in the user's data folder, apart from any model's result."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely
from pydantic import BaseModel

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import data_folder, write_text
from napari_wsi_trust.slide.readers.formats import fingerprint
from napari_wsi_trust.slide.regions import Region, collector_paused

FORMAT_VERSION = 1

#: It changes whenever the file does.
Stamp = tuple[int, int, int]


@dataclass(frozen=True)
class Review:
    #: None until the pathologist has accepted or corrected a term.
    term: str | None = None
    note: str = ""
    regions: tuple[Region, ...] = ()


@dataclass(frozen=True)
class SavedReview:
    review: Review
    #: Where the slide was last seen. It may since have moved or changed.
    slide: Path
    fingerprint: str
    #: The scale that the slide was viewed at, if known.
    mpp: float | None


@dataclass(frozen=True)
class _Known:
    stamp: Stamp | None
    saved: SavedReview
    #: The JSON of the regions of `saved`, by their `id`.
    texts: dict[int, str]


# The file last read or written. A review is saved at every keystroke, and may hold 50,000 outlines.
_latest: dict[Path, _Known] = {}


class _StoredRegion(BaseModel):
    label: str | None
    #: Shapely checks what is inside.
    geometry: dict[str, Any]


class _Stored(BaseModel):
    slide: Path
    mpp: float | None
    term: str | None
    note: str
    regions: list[_StoredRegion]


def load_review(slide: Path, slide_fingerprint: str | None = None) -> Review:
    """Empty if there is none."""
    path = _path_for(slide_fingerprint or fingerprint(slide))
    if not path.exists():
        return Review()
    saved = read_review_file(path)
    if not saved.slide.exists():
        with suppress(OSError):  # Noting where the slide has moved to must not cost the reading.
            save_review(slide, saved.review, slide_fingerprint=saved.fingerprint)
    return saved.review


def review_by_fingerprint(slide_fingerprint: str) -> Review:
    """For a result, whose slide may be out of reach."""
    path = _path_for(slide_fingerprint)
    return read_review_file(path).review if path.exists() else Review()


def reviewed_mpp(slide_fingerprint: str) -> float | None:
    with suppress(TrustError, OSError):  # The dock reports a review that cannot be read.
        return read_review_file(_path_for(slide_fingerprint)).mpp
    return None


def review_stamp(slide_fingerprint: str) -> Stamp | None:
    return stamp_of(_path_for(slide_fingerprint))


def stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


@collector_paused()
def save_review(slide: Path, review: Review, *, mpp: float | None = None, slide_fingerprint: str | None = None) -> None:
    """Give `mpp`, the scale in use, so that an image which states none can be trained on."""
    path = _path_for(slide_fingerprint or fingerprint(slide))
    earlier = _known(path) if path.exists() else None  # Raises for one that must not be replaced.
    saved = SavedReview(review, slide.resolve(), path.stem, mpp or (earlier.saved.mpp if earlier else None))
    old_texts = earlier.texts if earlier else {}
    texts = {id(region): old_texts.get(id(region)) or _region_text(region) for region in review.regions}
    head = {
        "format_version": FORMAT_VERSION,
        "slide": str(saved.slide),
        "mpp": saved.mpp,
        "term": review.term,
        "note": review.note,
    }
    regions = ", ".join(texts[id(region)] for region in review.regions)
    write_text(path, f'{json.dumps(head, allow_nan=False).removesuffix("}")}, "regions": [{regions}]}}')
    _remember(path, _Known(stamp_of(path), saved, texts))


def _region_text(region: Region) -> str:
    return f'{{"label": {json.dumps(region.label)}, "geometry": {shapely.to_geojson(region.geometry)}}}'


def reviews_folder() -> Path:
    return data_folder() / "reviews"


def review_files() -> list[Path]:
    return sorted(reviews_folder().glob("*.json"))


@collector_paused()
def read_review_file(path: Path) -> SavedReview:
    return _known(path).saved


def _known(path: Path) -> _Known:
    known = _latest.get(path)
    stamp = stamp_of(path)
    if known is None or known.stamp != stamp:
        known = _Known(stamp, _parsed(path), {})
        _remember(path, known)
    return known


def _remember(path: Path, known: _Known) -> None:
    _latest.clear()
    _latest[path] = known


def _parsed(path: Path) -> SavedReview:
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise TrustError(f"The review {path} was saved by a newer napari-wsi-trust; upgrade to open or change it.")
        stored = _Stored.model_validate(content)
        regions = tuple(Region(shapely.geometry.shape(each.geometry), each.label) for each in stored.regions)
    except (ValueError, LookupError, TypeError, AttributeError, shapely.errors.ShapelyError) as error:
        raise TrustError(f"The review {path} is damaged; restore it, or move it away to start a new one.") from error
    return SavedReview(Review(stored.term, stored.note, regions), stored.slide, path.stem, stored.mpp)


def _path_for(slide_fingerprint: str) -> Path:
    return reviews_folder() / f"{slide_fingerprint}.json"
