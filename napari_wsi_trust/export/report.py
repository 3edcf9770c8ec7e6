"""A case as one printable document that needs no other file."""

import datetime
import getpass
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import shapely

from napari_wsi_trust.export.contents import Contents, ExportOptions, suggestion
from napari_wsi_trust.export.outlines import DECISIONS, RULER_CLASS
from napari_wsi_trust.export.pages import page
from napari_wsi_trust.export.picture import (
    MOST_CLOSE_UPS,
    Picture,
    evidence_of,
    marked_overview,
    plain_overview,
    shown_attention,
    slide_at_hand,
)
from napari_wsi_trust.export.sentences import area_text, cautions, length_text, overridden_scale, shown_foci
from napari_wsi_trust.files import data_folder, write_text
from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.result.case import conclude_case
from napari_wsi_trust.result.maps import UNCLASSED_COLOUR, Rgb, class_colour
from napari_wsi_trust.result.review import reviewed_mpp
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.slide import Slide

CLOSE_UP_PX = 500
# Room around a focus, so that it can be compared with its neighbours.
CLOSE_UP_MARGIN = 1.25


@dataclass(frozen=True)
class _Section:
    """What the report shows of one slide."""

    contents: Contents
    cautions: list[str]
    #: None for a feature file.
    plain: Picture | None
    marked: Picture | None
    #: Empty unless the very slide is at hand.
    close_ups: list[Picture]
    #: The name, size and colour of what the pathologist drew.
    measurements: list[tuple[str, str, Rgb]]


def write(slides: Sequence[Contents], options: ExportOptions) -> str:
    """Return the report: the case's conclusion, then each slide, then the limits of each model that was used."""
    results = [contents.result for contents in slides]
    return page(
        "report.html",
        title=options.case_name or (slides[0].path.name if len(slides) == 1 else f"{len(slides)} slides"),
        date=datetime.date.today().isoformat(),
        author=options.author or report_author(),
        lab=current_lab(),
        conclusion=conclude_case(results) if any(results) else None,
        sections=list(map(_section, slides)),
        models=list({(r.model_digest, r.task, r.site, r.validation): r for r in results if r}.values()),
        decisions=DECISIONS,
        most_close_ups=MOST_CLOSE_UPS,
        shown_attention=shown_attention,
        suggestion=suggestion,
    )


def report_author() -> str:
    """Return the name that the user last put on a report in the window, or else that of their account."""
    return _author_file().read_text(encoding="utf-8") if _author_file().exists() else getpass.getuser()


def remember_author(name: str) -> None:
    """Store the name for later reports."""
    write_text(_author_file(), name)


def _author_file() -> Path:
    return data_folder() / "author.txt"


def _section(contents: Contents) -> _Section:
    with slide_at_hand(contents) as slide:
        plain = plain_overview(contents, slide)
        close_ups = _close_ups(contents, slide) if slide else []
    review = contents.review
    has_marks = contents.result or review.regions or review.rulers or (contents.areas and contents.areas.outlines)
    marked = marked_overview(contents, plain) if plain and has_marks else None
    return _Section(contents, _cautions(contents), plain, marked, close_ups, _measurements(contents))


def _cautions(contents: Contents) -> list[str]:
    if contents.result is None:
        return list(filter(None, [overridden_scale(contents.mpp, contents.stated_mpp)]))
    sentences = cautions(contents.result)
    own_mpp = reviewed_mpp(contents.fingerprint)
    if own_mpp and overridden_scale(contents.mpp, own_mpp):
        sentences.append(f"The pathologist viewed the slide at {own_mpp:.4g} µm/px, and this analysis did not.")
    return sentences


def _close_ups(contents: Contents, slide: Slide) -> list[Picture]:
    if contents.result is None:
        return []
    has_foci = bool(shown_foci(contents.result))
    pictures = []
    for geometry, colour in evidence_of(contents.result, contents.review)[:MOST_CLOSE_UPS]:
        box = _square_around(geometry, CLOSE_UP_MARGIN if has_foci else 1)
        picture = Picture.read(slide, box, CLOSE_UP_PX, contents.mpp)
        if has_foci:
            picture.outline(geometry, colour)
        pictures.append(picture)
    return pictures


def _square_around(geometry: shapely.Geometry, margin: float) -> Box:
    left, top, right, bottom = geometry.bounds
    side_px = max(right - left, bottom - top) * margin
    return Box((left + right - side_px) / 2, (top + bottom - side_px) / 2, side_px, side_px)


def _measurements(contents: Contents) -> list[tuple[str, str, Rgb]]:
    """Regions go by class, since there may be thousands, and each ruler by its name."""
    regions = defaultdict[str | None, list[shapely.Geometry]](list)
    for region in contents.review.regions:
        regions[region.label].append(region.geometry)
    rows = []
    for label, geometries in regions.items():
        # Where two regions of a class overlap, the tissue counts once.
        area_px = shapely.disjoint_subset_union_all(shapely.make_valid(geometries)).area
        size = area_text(area_px * (contents.mpp / 1000) ** 2) if area_px and contents.mpp else ""
        rows.append((f"{label or 'unclassified'} ({len(geometries)})", size, class_colour(label)))
    for ruler in contents.review.rulers:
        size = length_text(ruler.geometry.length * contents.mpp / 1000) if contents.mpp else ""
        rows.append((ruler.label or RULER_CLASS, size, UNCLASSED_COLOUR))
    return rows
