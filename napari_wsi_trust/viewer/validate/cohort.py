"""What the Validate dock reads: the recorded terms before a validation, and its discordant cases after. No Qt."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from napari_wsi_trust.lab import MADE_UP_PREFIX
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.model.validations import OTHER_TERM
from napari_wsi_trust.result.review import SavedReview, read_review_file, review_files
from napari_wsi_trust.wording import canonical


class Discordant(NamedTuple):
    """A case that the model named wrongly."""

    slide: Path
    words: str


def recorded_for(task: Task, site: str) -> list[SavedReview]:
    """Return the reviews of slides that were analysed under this task at this lab, or have only one of its terms.

    Leaving out those with a term that the task lacks would hide the very cases that it must get wrong.
    """
    found = []
    for saved in map(read_review_file, review_files()):
        term = canonical(saved.review.term or "")
        seen = saved.review.verdict
        is_of_task = seen.task == task.name and _is_same_lab(seen.site, site) if seen else term in task.terms
        if term and is_of_task:
            found.append(replace(saved, review=replace(saved.review, term=term if term in task.terms else OTHER_TERM)))
    return found


def _is_same_lab(earlier: str | None, site: str) -> bool:
    """Users tend to name their lab only when they come to validate."""
    return earlier is None or earlier.startswith(MADE_UP_PREFIX) or canonical(earlier) == site


def discordant_in(folder: Path) -> list[Discordant]:
    """Return those of a validation's `cases.csv`, the most confident first."""
    with (folder / "cases.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["truth"] != row["term"]]
    rows.sort(key=lambda row: -float(row["confidence"]))
    words = "{slide}: signed out as {truth}; the model says {term} ({status})"
    return [Discordant(Path(row["path"]), words.format_map(row)) for row in rows]
