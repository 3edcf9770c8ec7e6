"""The pathologist's opinion of a slide. It is kept in the user's data folder, apart from any model's result."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import shapely
from pydantic import BaseModel

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import data_folder, write_text
from napari_wsi_trust.result.types import Focus, Result, Status
from napari_wsi_trust.slide.parts import slide_exists
from napari_wsi_trust.slide.readers.formats import fingerprint
from napari_wsi_trust.slide.regions import Region, collector_paused
from napari_wsi_trust.slide.scope import WHOLE_SLIDE, Scope, united_wkt

FORMAT_VERSION = 2
# Analysing again moves an outline a little. A focus is the one that was judged while this much of it lies inside.
SAME_FOCUS_SHARE = 0.8

#: It changes whenever the file does.
Stamp = tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class JudgedFocus:
    """A focus of the model's that the pathologist confirmed or rejected."""

    outline_wkt: str
    is_confirmed: bool
    area_mm2: float
    length_mm: float

    @cached_property
    def outline(self) -> shapely.Geometry:
        """Its area in level-0 pixels."""
        return shapely.from_wkt(self.outline_wkt)

    def covers(self, focus: Focus) -> bool:
        """Return whether the decision holds for this focus too."""
        area = shapely.from_wkt(focus.outline_wkt)
        return bool(area.intersection(self.outline).area >= SAME_FOCUS_SHARE * area.area > 0)


@dataclass(frozen=True, kw_only=True)
class SeenVerdict:
    """The model's verdict as the pathologist saw it, which their own term agrees with or contradicts."""

    model_digest: str
    task: str
    term: str
    status: Status
    site: str | None
    negative_terms: tuple[str, ...] = ()

    @classmethod
    def of(cls, result: Result) -> Self:
        """Return what a review keeps of this result."""
        return cls(
            model_digest=result.model_digest,
            task=result.task,
            term=result.term,
            status=result.status,
            site=result.site,
            negative_terms=result.negative_terms,
        )


@dataclass(frozen=True)
class Review:
    """All of the pathologist's own work on one slide."""

    #: None until the pathologist has accepted or corrected a term.
    term: str | None = None
    note: str = ""
    regions: tuple[Region, ...] = ()
    #: Lines, each labelled with its name.
    rulers: tuple[Region, ...] = ()
    foci: tuple[JudgedFocus, ...] = ()
    #: The region and the strike-outs that the pathologist drew, and what they count as tissue.
    chosen_scope: Scope = WHOLE_SLIDE
    verdict: SeenVerdict | None = None

    @property
    def rejected_foci(self) -> list[JudgedFocus]:
        """The foci that the pathologist holds to be harmless."""
        return [focus for focus in self.foci if not focus.is_confirmed]

    @property
    def scope(self) -> Scope:
        """The tissue to analyse: the chosen scope without the rejected foci."""
        struck_out = [focus.outline for focus in self.rejected_foci]
        if not struck_out:
            return self.chosen_scope
        if self.chosen_scope.struck_out_wkt:
            struck_out.append(shapely.from_wkt(self.chosen_scope.struck_out_wkt))
        return replace(self.chosen_scope, struck_out_wkt=united_wkt(struck_out))

    def decision_on(self, focus: Focus) -> bool | None:
        """Return True if the focus is confirmed, False if it is rejected, and None if it is still to be judged."""
        return next((judged.is_confirmed for judged in reversed(self.foci) if judged.covers(focus)), None)

    def with_term(self, term: str | None, on_screen: Result | None) -> Self:
        """Return the review with this term, recorded against the verdict on screen."""
        return replace(self._having_seen(on_screen), term=term)

    def with_decision(self, focus: Focus, is_confirmed: bool | None, on_screen: Result | None) -> Self:
        """Return the review with the focus confirmed, rejected or, given None, open again."""
        foci = [judged for judged in self.foci if not judged.covers(focus)]
        if is_confirmed is not None:
            sizes = {"area_mm2": focus.area_mm2, "length_mm": focus.length_mm}
            foci.append(JudgedFocus(outline_wkt=focus.outline_wkt, is_confirmed=is_confirmed, **sizes))
        review = self._having_seen(on_screen) if is_confirmed is False and on_screen else self
        return replace(review, foci=tuple(foci))

    def _having_seen(self, result: Result | None) -> Self:
        # Rejecting foci makes the model agree. What counts against it is what it said before.
        is_same_model = result is None or (self.verdict and self.verdict.model_digest == result.model_digest)
        if self.verdict and self.rejected_foci and is_same_model:
            return self
        return replace(self, verdict=SeenVerdict.of(result) if result else None)


@dataclass(frozen=True)
class SavedReview:
    """A review as its file holds it."""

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
# The JSON of regions that are about to be saved, by their `id`. Each is kept beside its text, so that its id holds.
_prepared: dict[int, tuple[Region, str]] = {}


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
    # Version 1 has none of these.
    rulers: list[_StoredRegion] = []
    foci: tuple[JudgedFocus, ...] = ()
    chosen_scope: Scope = WHOLE_SLIDE
    verdict: SeenVerdict | None = None


def load_review(slide: Path, slide_fingerprint: str | None = None) -> Review:
    """Return the slide's review, which is empty if there is none."""
    path = _path_for(slide_fingerprint or fingerprint(slide))
    if not path.exists():
        return Review()
    saved = read_review_file(path)
    if not slide_exists(saved.slide):
        with suppress(OSError):  # Noting where the slide has moved to must not cost the reading.
            save_review(slide, saved.review, slide_fingerprint=saved.fingerprint)
    return saved.review


def review_by_fingerprint(slide_fingerprint: str) -> Review:
    """Return the review of a slide that may be out of reach, such as a result's."""
    path = _path_for(slide_fingerprint)
    return read_review_file(path).review if path.exists() else Review()


def reviewed_mpp(slide_fingerprint: str) -> float | None:
    """Return the scale that the slide was last viewed at, if it has a review."""
    with suppress(TrustError, OSError):  # The dock reports a review that cannot be read.
        return read_review_file(_path_for(slide_fingerprint)).mpp
    return None


def review_stamp(slide_fingerprint: str) -> Stamp | None:
    """Return the stamp of the slide's review, if it has one."""
    return stamp_of(_path_for(slide_fingerprint))


def stamp_of(path: Path) -> Stamp | None:
    """Return a value that changes whenever the file does, or None if there is no file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


@collector_paused()
def save_review(slide: Path, review: Review, *, mpp: float | None = None, slide_fingerprint: str | None = None) -> None:
    """Store the review. Give `mpp`, the scale in use, so that an image which states none can be trained on."""
    path = _path_for(slide_fingerprint or fingerprint(slide))
    earlier = _known(path) if path.exists() else None  # Raises for one that must not be replaced.
    saved = SavedReview(review, slide.resolve(), path.stem, mpp or (earlier.saved.mpp if earlier else None))
    old_texts = {key: text for key, (_, text) in _prepared.items()} | (earlier.texts if earlier else {})
    texts = {id(region): old_texts.get(id(region)) or _region_text(region) for region in review.regions}
    write_text(path, _text_of(saved, [texts[id(region)] for region in review.regions]))
    _remember(path, _Known(stamp_of(path), saved, texts))
    _prepared.clear()


def prepare_saving(regions: Iterable[Region]) -> None:
    """Do the slow part of saving these regions now, on any thread."""
    _prepared.update({id(region): (region, _region_text(region)) for region in regions})


def save_copy(saved: SavedReview, path: Path) -> None:
    """Write a review outside the user's data folder, for when that cannot be written."""
    write_text(path, _text_of(saved, [_region_text(region) for region in saved.review.regions]))


def _text_of(saved: SavedReview, region_texts: list[str]) -> str:
    review = saved.review
    head = {
        "format_version": FORMAT_VERSION,
        "slide": str(saved.slide),
        "mpp": saved.mpp,
        "term": review.term,
        "note": review.note,
        "verdict": asdict(review.verdict) if review.verdict else None,
        "foci": [asdict(focus) for focus in review.foci],
        "chosen_scope": asdict(review.chosen_scope),
        "rulers": [json.loads(_region_text(ruler)) for ruler in review.rulers],
    }
    return f'{json.dumps(head, allow_nan=False).removesuffix("}")}, "regions": [{", ".join(region_texts)}]}}'


def _region_text(region: Region) -> str:
    return f'{{"label": {json.dumps(region.label)}, "geometry": {shapely.to_geojson(region.geometry)}}}'


def reviews_folder() -> Path:
    """Return the folder that holds all of the user's reviews."""
    return data_folder() / "reviews"


def review_files() -> list[Path]:
    """Return the file of each review."""
    return sorted(reviews_folder().glob("*.json"))


@collector_paused()
def read_review_file(path: Path) -> SavedReview:
    """Return what a review's file holds, whichever format version wrote it."""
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
        regions = _regions(stored.regions)
        rulers = _regions(stored.rulers)
        scope = stored.chosen_scope
        # Damage shows now, and not when an outline is first drawn.
        shapely.from_wkt([scope.region_wkt, scope.struck_out_wkt, *(focus.outline_wkt for focus in stored.foci)])
    except (ValueError, LookupError, TypeError, AttributeError, shapely.errors.ShapelyError) as error:
        raise TrustError(f"The review {path} is damaged; restore it, or move it away to start a new one.") from error
    review = Review(stored.term, stored.note, regions, rulers, stored.foci, scope, stored.verdict)
    return SavedReview(review, stored.slide, path.stem, stored.mpp)


def _regions(stored: list[_StoredRegion]) -> tuple[Region, ...]:
    return tuple(Region(shapely.geometry.shape(each.geometry), each.label) for each in stored)


def _path_for(slide_fingerprint: str) -> Path:
    return reviews_folder() / f"{slide_fingerprint}.json"
