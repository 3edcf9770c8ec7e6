"""The user's reviews as a cohort sheet. No Qt."""

import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import write_export
from napari_wsi_trust.files import write_text
from napari_wsi_trust.result.review import Review, SavedReview
from napari_wsi_trust.slide.readers.formats import fingerprint
from napari_wsi_trust.wording import canonical


def lessons_in(review: Review, *, from_regions: bool) -> str:
    """What a model could learn from it, in words. Empty if nothing."""
    if not from_regions:
        return review.term or ""
    counts = Counter(canonical(r.label) for r in review.regions if r.label and r.geometry.area and not r.is_suggestion)
    return ", ".join(f"{count} {term}" for term, count in counts.items())


def write_cohort(
    reviews: Sequence[SavedReview], patients: Mapping[str, str], task: str, folder: Path, *, from_regions: bool
) -> Path:
    """`patients` goes by the slides' fingerprints."""
    text = io.StringIO()
    sheet = csv.writer(text)  # Not as a summary is written: an apostrophe would change a term such as "+ve".
    sheet.writerow(["slide", "task", "term", "region", "patient", "mpp"])
    for saved in reviews:
        if not saved.slide.exists() or fingerprint(saved.slide) != saved.fingerprint:
            raise TrustError(f"{saved.slide} has moved or changed since its review; open it again, or untick it.")
        term = saved.review.term
        region = ""
        if from_regions:
            term = ""
            region = f"{saved.fingerprint}.geojson"
            write_export(
                [Contents.of_slide(saved.slide, Review(regions=saved.review.regions))], "qupath", folder / region
            )
        sheet.writerow([saved.slide, task, term, region, patients.get(saved.fingerprint), saved.mpp])
    write_text(folder / "reviews.csv", text.getvalue())
    return folder / "reviews.csv"
