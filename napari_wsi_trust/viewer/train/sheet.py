"""The user's reviews as a cohort sheet. No Qt."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_wsi_trust.batch.cases import cases_by_slide
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import write_export
from napari_wsi_trust.files import write_text
from napari_wsi_trust.result.review import Review, SavedReview
from napari_wsi_trust.slide.identity import quick_fingerprint
from napari_wsi_trust.training.cohort.cohort import BACKGROUND, HEADINGS
from napari_wsi_trust.training.cohort.sheet import read_rows
from napari_wsi_trust.wording import canonical


def terms_in(review: Review, *, from_regions: bool) -> Counter[str]:
    """Return how many examples of each term a model could learn from a review."""
    if not from_regions:
        return Counter([canonical(review.term)] if review.term else [])
    drawn = (region for region in review.regions if region.geometry.area and not region.is_suggestion)
    return Counter(canonical(region.label) for region in drawn if region.label)


def terms_in_sheet(sheet: Path) -> list[str]:
    """Return the terms that a sheet's rows name."""
    rows = read_rows(sheet, {"term": HEADINGS["term"]}, ["term"])
    return sorted({canonical(row["term"]) for row in rows.values()} - {"", BACKGROUND})


def patients_of(reviews: Sequence[SavedReview]) -> list[str]:
    """Return the name of each slide's case, which is empty if it has none."""
    cases = cases_by_slide(saved.slide for saved in reviews)
    return [cases[saved.slide].name if cases[saved.slide].patient else "" for saved in reviews]


def write_cohort(
    reviews: Sequence[SavedReview], task: str, folder: Path, *, from_regions: bool, one_slide_per_patient: bool
) -> Path:
    """Write the sheet, with each slide's case as its patient, and return it."""
    patients = patients_of(reviews)
    if any(patients) and not all(patients) and not one_slide_per_patient:
        advice = "type their cases, or tick that each is its own patient"
        raise TrustError(f"{patients.count('')} slide(s) have no case, and others have; {advice}.")
    text = io.StringIO()
    sheet = csv.writer(text)  # Not as a summary is written: an apostrophe would change a term such as "+ve".
    sheet.writerow(["slide", "task", "term", "region", "patient", "mpp"])
    for saved, patient in zip(reviews, patients, strict=True):
        _require_unchanged(saved)
        region = f"{saved.fingerprint}.geojson" if from_regions else ""
        if from_regions:
            contents = Contents.of_slide(saved.slide, Review(regions=saved.review.regions))
            write_export([contents], "qupath", folder / region)
        sheet.writerow([saved.slide, task, "" if from_regions else saved.review.term, region, patient, saved.mpp])
    write_text(folder / "reviews.csv", text.getvalue())
    return folder / "reviews.csv"


def _require_unchanged(saved: SavedReview) -> None:
    with suppress(TrustError, OSError):
        if quick_fingerprint(saved.slide) == saved.fingerprint:
            return
    raise TrustError(f"{saved.slide} has moved or changed since its review; open it again, or untick it.")
