"""What the user has taught: classes, and strokes on any number of slides. Needs no torch."""

import functools
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Self

import shapely
from pydantic import Field, field_validator, model_validator

from napari_wsi_trust.encoder.presets import DINOV2_MIDDLE
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.maps import UNCLEAR, Rgb
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.stored import Stored
from napari_wsi_trust.wording import canonical

FORMAT_VERSION = 1
DEFAULT_TILE_MPP = 1.0
TILE_MPP_RANGE = (0.1, 16.0)
# None is pink or purple. There is one for each number key.
COLOURS: tuple[Rgb, ...] = (
    (0, 255, 60),
    (255, 214, 0),
    (0, 190, 255),
    (255, 110, 0),
    (0, 50, 230),
    (0, 110, 100),
    (180, 255, 110),
    (130, 80, 0),
    (220, 0, 0),
)
# More outlines of one class from one slide teach little more, and would slow every stroke.
MOST_IMPORTED_STROKES = 200
# A line or a point is taught as if painted with a brush this wide.
LINE_WIDTH_UM = 14
PRECISION_PX = 0.1
# QuPath gives the second to an outline that only marks what is wanted.
NO_CLASSES = ("", "region*")

Level = Annotated[int, Field(ge=0, le=255)]


class TissueClass(Stored):
    """A kind of tissue that the user has named."""

    name: str
    colour: tuple[Level, Level, Level]


class Stroke(Stored):
    """An area that the user has given a class."""

    class_name: str
    #: In level-0 pixels.
    wkt: str

    @field_validator("wkt")
    @classmethod
    def _check_area(cls, wkt: str) -> str:
        area = _parsed(wkt)
        if area is None or not (area.is_valid and area.area):
            raise ValueError("a stroke is not an area")
        return wkt

    @property
    def area(self) -> shapely.Geometry:
        """Return the stroke's outline."""
        return _parsed(self.wkt)


class TaughtSlide(Stored):
    """A slide and the strokes on it, oldest first."""

    fingerprint: str
    #: Where it was last seen. A saved classifier has no paths, since they may name patients.
    path: Path | None = None
    mpp: float = Field(gt=0)
    strokes: tuple[Stroke, ...] = ()

    def painted(self, area: shapely.Geometry, class_name: str | None) -> Self:
        """Return the slide with `area` given to a class, whatever it had before. Without a class it is erased."""
        shapely.prepare(area)
        strokes: list[Stroke] = []
        for stroke in self.strokes:
            is_touched = area.intersects(stroke.area)
            strokes += _strokes(stroke.area.difference(area), stroke.class_name) if is_touched else [stroke]
        return self.model_copy(update={"strokes": (*strokes, *(_strokes(area, class_name) if class_name else ()))})


class Lesson(Stored):
    """All that decides a classifier. Every change gives a new lesson, which is how undo works."""

    format_version: int = FORMAT_VERSION
    classes: tuple[TissueClass, ...] = Field(default=(), max_length=len(COLOURS))
    slides: tuple[TaughtSlide, ...] = ()
    #: What the user named, until a saved classifier pins it.
    encoder: EncoderSpec | str = DINOV2_MIDDLE.name
    #: The finer of the two magnifications, in µm/px.
    tile_mpp: float = Field(default=DEFAULT_TILE_MPP, ge=TILE_MPP_RANGE[0], le=TILE_MPP_RANGE[1])

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        distinct = set(map(canonical, self.names)) - {"", UNCLEAR}
        painted = {stroke.class_name for slide in self.slides for stroke in slide.strokes}
        if len(distinct) < len(self.names) or not painted <= set(self.names):
            raise ValueError("a class has no name of its own, or a stroke has no class")
        return self

    @property
    def names(self) -> list[str]:
        """Return the classes' names, in their order."""
        return [each.name for each in self.classes]

    @property
    def encoder_name(self) -> str:
        """Return the encoder as the user knows it."""
        return self.encoder if isinstance(self.encoder, str) else self.encoder.name

    def slide(self, fingerprint: str, path: Path, mpp: float) -> TaughtSlide:
        """Return a slide at its present place and scale, with any strokes that it has."""
        strokes = next((each.strokes for each in self.slides if each.fingerprint == fingerprint), ())
        return TaughtSlide(fingerprint=fingerprint, path=path, mpp=mpp, strokes=strokes)

    def with_slide(self, slide: TaughtSlide) -> Self:
        """Return the lesson with this slide in place of what it held of it."""
        slides = {each.fingerprint: each for each in (*self.slides, slide)}
        return self.model_copy(update={"slides": tuple(each for each in slides.values() if each.strokes)})

    def with_class(self, name: str) -> Self:
        """Return the lesson with one more class, in the first colour that is free."""
        if len(self.classes) == len(COLOURS):
            raise TrustError(f"A classifier has at most {len(COLOURS)} classes; merge or remove some.")
        colour = next(each for each in COLOURS if each not in [taken.colour for taken in self.classes])
        added = TissueClass(name=_free_name(name, self.names), colour=colour)
        return self.model_copy(update={"classes": (*self.classes, added)})

    def with_class_changed(self, old_name: str, changed: TissueClass | None) -> Self:
        """Return the lesson with a class renamed or recoloured or, given None, removed with its strokes."""
        if changed:
            others = [name for name in self.names if name != old_name]
            changed = changed.model_copy(update={"name": _free_name(changed.name, others)})
        classes = filter(None, (changed if each.name == old_name else each for each in self.classes))
        lesson = self.model_copy(update={"classes": tuple(classes)})
        new_name = {name: name for name in self.names} | {old_name: changed.name if changed else ""}
        for slide in self.slides:
            renamed = (each.model_copy(update={"class_name": new_name[each.class_name]}) for each in slide.strokes)
            kept = tuple(stroke for stroke in renamed if stroke.class_name)
            lesson = lesson.with_slide(slide.model_copy(update={"strokes": kept}))
        return lesson

    def with_regions(self, slide: TaughtSlide, regions: Iterable[Region]) -> Self:
        """Return the lesson with the classed regions as strokes on `slide`, and a class for each new label.

        A region that lies inside another is the exception to it, whichever came first.
        """
        by_label = defaultdict(list)
        for region in own_classed(regions):
            by_label[region.label or ""].append(region.geometry)
        lesson = self
        areas = []
        for label, geometries in by_label.items():
            if canonical(label) not in map(canonical, lesson.names):
                lesson = lesson.with_class(label)
            name = next(name for name in lesson.names if canonical(name) == canonical(label))
            chosen = random.Random(0).sample(geometries, min(len(geometries), MOST_IMPORTED_STROKES))
            areas += [(each if each.area else each.buffer(LINE_WIDTH_UM / 2 / slide.mpp), name) for each in chosen]
        for area, name in sorted(areas, key=lambda pair: -pair[0].area):
            slide = slide.painted(area, name)
        return lesson.with_slide(slide)


def own_classed(regions: Iterable[Region]) -> list[Region]:
    """Return the regions that can teach: those with a class that no model suggested."""
    return [
        region for region in regions if canonical(region.label or "") not in NO_CLASSES and not region.is_suggestion
    ]


def _free_name(name: str, taken: Sequence[str]) -> str:
    tidy = " ".join(name.split())
    if not tidy:
        raise TrustError("A class needs a name; type one.")
    if canonical(tidy) in (UNCLEAR, *map(canonical, taken)):
        raise TrustError(f"The name {tidy!r} is already in use in the table of areas; choose another for this class.")
    return tidy


def _strokes(area: shapely.Geometry, class_name: str) -> list[Stroke]:
    """One stroke, or none if nothing is left of the area."""
    snapped = shapely.set_precision(area.buffer(0), PRECISION_PX)
    return [Stroke(class_name=class_name, wkt=shapely.to_wkt(snapped, 1))] if snapped.area else []


@functools.lru_cache(maxsize=2**13)
def _parsed(wkt: str) -> shapely.Geometry:
    return shapely.from_wkt(wkt, on_invalid="ignore")
