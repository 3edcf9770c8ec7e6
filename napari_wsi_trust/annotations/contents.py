"""What every export holds, whatever its format: the model's outlines and verdict, and the pathologist's own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from shapely import Geometry

from napari_wsi_trust.annotations.shapes import area_of, parts_of, snapped
from napari_wsi_trust.result.maps import HIGH_UNCERTAINTY, PATCH_COLOUR, STATUS_COLOURS, Rgb, term_colours
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.regions import SUGGESTION_PREFIX, Region, moved

UNCERTAIN_COLOUR = (120, 120, 120)
OWN_COLOUR = (0, 60, 200)


@dataclass(frozen=True)
class Outline(Region):
    name: str
    colour: Rgb
    measurements: dict[str, float] = field(default_factory=dict)


def outlines_of(result: Result, review: Review, origin: tuple[float, float] = (0, 0)) -> list[Outline]:
    """The patches by rank, the areas, the outline of what was analysed, then the user's regions."""
    analysed = analysed_area(result)
    suggested = [*_patches(result), *_areas(result, analysed), *_frame(result, analysed)]
    return _placed([*suggested, *_own(review.regions)], origin)


def own_outlines(regions: Sequence[Region], origin: tuple[float, float]) -> list[Outline]:
    return _placed(_own(regions), origin)


def verdict_title(result: Result) -> str:
    return f"Model's verdict: {result.headline} ({result.status})"


def verdict_facts(result: Result) -> dict[str, str]:
    return {
        "task": result.task,
        "term": result.term,
        "status": result.status.value,
        "reasons": " ".join(result.reasons),
        "extent": _extent(result),
        "model": f"{result.model} {result.model_digest}",
    }


def review_title(review: Review) -> str:
    return f"Pathologist's term: {review.term or 'none given'}"


def review_facts(review: Review) -> dict[str, str]:
    facts = {"pathologist_term": review.term, "pathologist_note": review.note}
    return {key: text for key, text in facts.items() if text}


def _extent(result: Result) -> str:
    if result.slide.scope.region_wkt:
        return "the chosen region"
    return "part of the slide" if result.slide.left_out_share else "the slide"


def analysed_area(result: Result) -> Geometry:
    """Empty if a feature file does not say where its tiles are."""
    scope = result.slide.scope
    area = shapely.Polygon(result.slide.bounds.corners())
    if scope.region_wkt:
        area = area.intersection(shapely.from_wkt(scope.region_wkt))
    if scope.struck_out_wkt:
        area = area.difference(shapely.from_wkt(scope.struck_out_wkt))
    return _only_area(area)


def _only_area(geometry: Geometry) -> Geometry:
    return shapely.MultiPolygon([part for part in parts_of(geometry) if part.area])


def _suggestion(text: str) -> str:
    return f"{SUGGESTION_PREFIX} {text}".replace(":", " -")  # QuPath would split the class at a colon.


def _patches(result: Result) -> Iterator[Outline]:
    for rank, patch in enumerate(result.patches, start=1):
        figures = {"rank": rank, "attention": patch.attention, "uncertainty": patch.uncertainty}
        yield Outline(
            shapely.Polygon(patch.box.clipped(result.slide.bounds).corners()),
            _suggestion(f"{patch.term} in this patch (slide status {result.status})"),
            f"Patch {rank}; slide verdict {result.term} ({result.status})",
            PATCH_COLOUR,
            figures | ({"µm per pixel": patch.mpp} if patch.mpp else {}),
        )


def _areas(result: Result, analysed: Geometry) -> Iterator[Outline]:
    """Each square of tissue goes by the finest magnification that examined it."""
    if result.slide.mpp is None:
        return
    grid = result.magnifications[-1].grid
    is_left = result.slide.tissue.reshape(grid.rows, -1, grid.cols, len(result.slide.tissue) // grid.rows).any((1, 3))
    kinds = [*term_colours(result).items(), ("high uncertainty", UNCERTAIN_COLOUR)]
    for magnification in reversed(result.magnifications):
        parts = grid.rows // magnification.grid.rows
        belief = magnification.belief_map.repeat(parts, axis=0).repeat(parts, axis=1)
        is_examined = is_left & ~np.isnan(belief[..., 0])
        is_left &= ~is_examined
        kind_map = np.where(1 - belief.sum(-1) >= HIGH_UNCERTAINTY, len(kinds) - 1, belief.argmax(-1))
        for index, (kind, colour) in enumerate(kinds):
            area = area_of(is_examined & (kind_map == index), grid).intersection(analysed)
            text = f"{kind} at {magnification.label} (slide status {result.status})"
            figures = {"area in mm²": area.area * (result.slide.mpp / 1000) ** 2}
            yield Outline(_only_area(area), _suggestion(text), f"Area of {text}", colour, figures)


def _frame(result: Result, analysed: Geometry) -> Iterator[Outline]:
    figures = {f"probability of {term}": probability for term, probability in result.probabilities.items()}
    yield Outline(
        analysed,
        _suggestion(f"{result.term} ({result.status}) for {_extent(result)}"),
        verdict_title(result),
        STATUS_COLOURS[result.status],
        figures | {"uncertainty": result.uncertainty, "conflict": result.conflict},
    )


def _own(regions: Sequence[Region]) -> list[Outline]:
    return [
        Outline(region.geometry, region.label, f"Pathologist's region {number}", OWN_COLOUR)
        for number, region in enumerate(regions, start=1)
    ]


def _placed(outlines: Sequence[Outline], origin: tuple[float, float]) -> list[Outline]:
    placed = snapped(moved([each.geometry for each in outlines], (-origin[0], -origin[1])))
    return [replace(each, geometry=part) for each, parts in zip(outlines, placed, strict=True) for part in parts]
