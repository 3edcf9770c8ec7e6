"""What the terminal, the report and a notebook all say of a result besides its verdict."""

import math

import shapely

from napari_wsi_trust.result.case import is_negative
from napari_wsi_trust.result.types import Focus, Result, Status
from napari_wsi_trust.wording import percent


def shown_foci(result: Result) -> tuple[Focus, ...]:
    """Return the foci that may be drawn or listed. Unfamiliar tissue has none."""
    return () if result.status is Status.UNFAMILIAR else result.foci


def extent_of(result: Result) -> str:
    """Return what the verdict is about."""
    if result.slide.scope.region_wkt:
        return "the chosen region"
    return "part of the slide" if result.slide.left_out_share else "the slide"


def scale_note(result: Result) -> str:
    """Return a sentence if the scale is not the file's own."""
    # A result of format version 1 has no request, and does not know what the file stated.
    return overridden_scale(result.slide.mpp, result.slide.stated_mpp) if result.request else ""


def overridden_scale(mpp: float | None, stated_mpp: float | None) -> str:
    """Return a sentence if the scale in use is not the stated one."""
    if mpp is None or math.isclose(mpp, stated_mpp or 0, rel_tol=1e-3):
        return ""
    stated = f"{stated_mpp:.4g} µm/px" if stated_mpp else "none"
    return f"The scale was set to {mpp:.4g} µm/px by the user; the file states {stated}."


def cautions(result: Result) -> list[str]:
    """Return what a reader must know of how the slide was analysed: its scale, and tissue that was not examined."""
    slide = result.slide
    sentences = [scale_note(result)]
    if slide.left_out_share:
        sentences.append(f"{percent(slide.left_out_share)} of the slide's tissue was left out.")
    if slide.under_ink_wkt and slide.mpp:
        area_mm2 = shapely.from_wkt(slide.under_ink_wkt).area * (slide.mpp / 1000) ** 2
        sentences.append(f"{area_text(area_mm2)} of tissue lies under ink and was not examined.")
    return list(filter(None, sentences))


def foci_note(result: Result) -> str:
    """Return how many foci there are or, for a negative without any, the smallest that the model can find."""
    if foci := shown_foci(result):
        longest = length_text(max(focus.length_mm for focus in foci))
        count = "1 suspicious focus," if len(foci) == 1 else f"{len(foci)} suspicious foci, up to"
        return f"{count} {longest} long.{_unseen_note(result)}"
    if is_negative(result) and result.smallest_focus_um:
        return f"A focus under {result.smallest_focus_um:.0f} µm across may be missed."
    return ""


def _unseen_note(result: Result) -> str:
    """A finding is called from a sample, so its foci are not the lesion's extent."""
    coverage = result.magnifications[-1].coverage
    if coverage >= 1:
        return ""
    return f" The lesion may be larger: {percent(coverage)} of the tissue was examined at high power."


def length_text(length_mm: float) -> str:
    """Return a length in the unit that suits it."""
    return f"{length_mm * 1000:.0f} µm" if length_mm < 1 else f"{length_mm:.1f} mm"


def area_text(area_mm2: float) -> str:
    """Return an area to the digits that suit it."""
    return f"{area_mm2:.{3 if area_mm2 < 0.1 else 2 if area_mm2 < 10 else 1}f} mm²"
