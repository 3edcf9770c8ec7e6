"""Results of each kind, whatever the starter says of the planted slide."""

from dataclasses import replace

import shapely
from slides import MARK

from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.result.types import NOT_VALIDATED, Focus, Status
from napari_wsi_trust.slide.geometry import Box

FOCUS_OUTLINE = shapely.Point(MARK.x + 200, MARK.y + 200).buffer(120)
FOCUS = Focus(
    x=round(MARK.x + 80),
    y=round(MARK.y + 80),
    width=240,
    height=240,
    area_mm2=0.022,
    length_mm=0.168,
    suspicion=5,
    outline_wkt=FOCUS_OUTLINE.wkt,
)
CODES = {
    "supported": (),
    "clear": (NOT_VALIDATED,),
    "review": (NOT_VALIDATED, "blurred"),
    "unfamiliar": ("unfamiliar",),
}


def verdict(result, standing, *, finding, confidence=0.9):
    """The result as a finding with one focus, or as a negative with none."""
    term = next(term for term in result.probabilities if (term not in result.negative_terms) == finding)
    return replace(
        result,
        term=term,
        probabilities={each: 0.99 if each == term else 0.01 for each in result.probabilities},
        fusion_probability=confidence,
        status=Status.REVIEW if standing == "clear" else Status(standing),
        reason_codes=CODES[standing],
        reasons=tuple(f"The reason {code}." for code in CODES[standing]),
        foci=(FOCUS,) if finding else (),
        smallest_focus_um=250,
    )


def contents_for(format, result, review=None):
    """ImageScope takes only a slide whose scanned area begins at its corner."""
    contents = Contents.of_result(result, review)
    return replace(contents, bounds=at_the_corner(contents.bounds)) if format == "imagescope" else contents


def at_the_corner(bounds):
    return Box(0, 0, bounds.right, bounds.bottom)
