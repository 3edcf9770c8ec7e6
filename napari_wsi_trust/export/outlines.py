"""The outlines that are exported to other programs, whatever their format."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from shapely import Geometry

from napari_wsi_trust.annotations.shapes import parts_of, snapped
from napari_wsi_trust.export.contents import Contents, Outline, suggestion, verdict_title
from napari_wsi_trust.export.sentences import extent_of, shown_foci
from napari_wsi_trust.result.areas import NO_CLASS, ClassMap, outline_of
from napari_wsi_trust.result.maps import (
    FOCUS_COLOURS,
    HIGH_UNCERTAINTY,
    PATCH_COLOUR,
    UNCLASSED_COLOUR,
    UNDER_INK_COLOUR,
    class_colour,
    offers_terms,
    term_colours,
    verdict_look,
)
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.types import Result, SlideRecord
from napari_wsi_trust.slide.regions import moved

UNCERTAIN_COLOUR = (120, 120, 120)
AREA = "area in mm²"
LENGTH = "length in mm"
RULER_CLASS = "Ruler"
DECISIONS = {None: "", True: "confirmed", False: "rejected"}


def outlines_of(contents: Contents, origin: tuple[float, float] = (0, 0)) -> list[Outline]:
    """Return the model's outlines and then the pathologist's, valid and counted from `origin`."""
    outlines: list[Outline] = []
    if result := contents.result:
        outlines += [*_foci(result, contents.review), *_patches(result), *_areas(result), *_ink(result), _frame(result)]
    if contents.areas:
        outlines += contents.areas.outlines
    outlines += [*_judged_foci(contents), *own_outlines(contents)]
    placed = snapped(moved([each.geometry for each in outlines], (-origin[0], -origin[1])))
    return [replace(each, geometry=part) for each, parts in zip(outlines, placed, strict=True) for part in parts]


def own_outlines(contents: Contents) -> Iterator[Outline]:
    """Yield the pathologist's regions and rulers, with their sizes if the scale is known."""
    mm_per_px = (contents.mpp or 0) / 1000
    for number, region in enumerate(contents.review.regions, start=1):
        area_mm2 = region.geometry.area * mm_per_px**2
        figures = {AREA: area_mm2} if area_mm2 else {}
        name = f"Pathologist's region {number}"
        yield Outline(region.geometry, region.label, name, class_colour(region.label), figures)
    for ruler in contents.review.rulers:
        figures = {LENGTH: ruler.geometry.length * mm_per_px} if mm_per_px else {}
        yield Outline(ruler.geometry, RULER_CLASS, ruler.label or RULER_CLASS, UNCLASSED_COLOUR, figures)


def analysed_area(result: Result) -> Geometry:
    """Return the scanned area within the scope. It is empty if a feature file does not say where its tiles are."""
    scope = result.slide.scope
    area = shapely.Polygon(result.slide.bounds.corners())
    if scope.region_wkt:
        area = area.intersection(shapely.from_wkt(scope.region_wkt))
    if scope.struck_out_wkt:
        area = area.difference(shapely.from_wkt(scope.struck_out_wkt))
    return _only_area(area)


def _only_area(geometry: Geometry) -> Geometry:
    return shapely.MultiPolygon([part for part in parts_of(geometry) if part.area])


def _foci(result: Result, review: Review) -> Iterator[Outline]:
    for rank, focus in enumerate(shown_foci(result), start=1):
        decision = review.decision_on(focus)
        judged = "" if decision is None else f", {DECISIONS[decision]} by the pathologist"
        yield Outline(
            shapely.from_wkt(focus.outline_wkt),
            suggestion(f"a suspicious focus (slide status {result.status})"),
            f"Focus {rank}{judged}; slide status {result.status}",
            FOCUS_COLOURS[decision],
            {"rank": rank, AREA: focus.area_mm2, LENGTH: focus.length_mm},
        )


def _judged_foci(contents: Contents) -> Iterator[Outline]:
    """Those that the result no longer has. They stay suggestions, since the pathologist gave them no term."""
    shown = shown_foci(contents.result) if contents.result else ()
    for judged in contents.review.foci:
        if not any(map(judged.covers, shown)):
            text = f"focus that the pathologist {DECISIONS[judged.is_confirmed]}"
            figures = {AREA: judged.area_mm2, LENGTH: judged.length_mm}
            colour = FOCUS_COLOURS[judged.is_confirmed]
            yield Outline(judged.outline, suggestion(f"a {text}"), text.capitalize(), colour, figures)


def _patches(result: Result) -> Iterator[Outline]:
    for rank, patch in enumerate(result.patches, start=1):
        opinion = f"{patch.term} in" if offers_terms(result) else "a look at"
        figures = {"rank": rank, "attention": patch.attention, "uncertainty": patch.uncertainty}
        yield Outline(
            shapely.Polygon(patch.box.clipped(result.slide.bounds).corners()),
            suggestion(f"{opinion} this patch (slide status {result.status})"),
            f"Patch {rank}; slide verdict {_term(result)} ({result.status})",
            PATCH_COLOUR,
            figures | ({"µm per pixel": patch.mpp} if patch.mpp else {}),
        )


def _areas(result: Result) -> Iterator[Outline]:
    """Each piece of tissue goes by the finest magnification that examined it."""
    slide = result.slide
    if slide.mpp is None or not offers_terms(result):
        return
    analysed = analysed_area(result)
    tissue = _tissue_within_its_area(slide, slide.mpp)
    colours = term_colours(result) | {"high uncertainty": UNCERTAIN_COLOUR}
    for magnification in reversed(result.magnifications):
        uncertainty = magnification.uncertainty_map
        classes = np.where(uncertainty >= HIGH_UNCERTAINTY, len(colours) - 1, magnification.belief_map.argmax(-1))
        classes[np.isnan(uncertainty)] = NO_CLASS
        parts = slide.tissue_grid.rows // magnification.grid.rows
        classes = classes.repeat(parts, axis=0).repeat(parts, axis=1)
        class_map = ClassMap(slide.tissue_grid, slide.mpp, list(colours), classes, tissue)
        for kind, area_mm2 in class_map.areas_mm2().items():
            area = _only_area(class_map.outline(kind).intersection(analysed))
            text = f"{kind} at {magnification.label} (slide status {result.status})"
            yield Outline(area, suggestion(text), f"Area of {text}", colours[kind], {AREA: area_mm2})
        tissue = tissue & (classes == NO_CLASS)


def _tissue_within_its_area(slide: SlideRecord, mpp: float) -> NDArray[np.bool_]:
    """The grid rounds the tissue's edge outward, so its most exposed squares go until it covers no more than that."""
    tissue = slide.tissue.copy()
    step_px = slide.tissue_grid.step_px
    covered = max(np.count_nonzero(tissue), outline_of(tissue, slide.tissue_grid.extent).area / step_px**2)
    excess = covered - slide.tissue_mm2 / (step_px * mpp / 1000) ** 2 if slide.tissue_mm2 else 0
    if excess > 0:
        surroundings = np.asarray(Image.fromarray(tissue).convert("L").filter(ImageFilter.GaussianBlur(2)))
        squares = np.flatnonzero(tissue)
        tissue.flat[squares[np.argsort(surroundings.flat[squares], kind="stable")[: math.ceil(excess)]]] = False
    return tissue


def _ink(result: Result) -> Iterator[Outline]:
    if result.slide.under_ink_wkt:
        label = suggestion(f"a look under this ink (slide status {result.status})")
        name = f"Tissue under ink, not examined; slide status {result.status}"
        yield Outline(shapely.from_wkt(result.slide.under_ink_wkt), label, name, UNDER_INK_COLOUR)


def _frame(result: Result) -> Outline:
    figures = {"uncertainty": result.uncertainty, "conflict": result.conflict}
    if offers_terms(result):
        figures |= {f"probability of {term}": probability for term, probability in result.probabilities.items()}
        figures["confidence"] = result.confidence
    label = suggestion(f"{_term(result)} ({result.status}) for {extent_of(result)}")
    return Outline(analysed_area(result), label, verdict_title(result), verdict_look(result)[1], figures)


def _term(result: Result) -> str:
    return result.term if offers_terms(result) else "no diagnosis"
