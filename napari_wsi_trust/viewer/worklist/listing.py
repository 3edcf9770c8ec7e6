"""A folder's slides in their cases: ordered, filtered and counted. No Qt."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from napari_wsi_trust.batch.cases import Case, assign_cases, group_into_cases
from napari_wsi_trust.batch.inputs import followed
from napari_wsi_trust.batch.measuring import area_cells
from napari_wsi_trust.batch.summary import VERDICT_COLUMNS, verdict_row, write_table
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.case import (
    CLEAR,
    NOT_ANALYSED,
    Conclusion,
    conclude_case,
    is_finding,
    is_negative,
    seriousness,
)
from napari_wsi_trust.result.store import RESULT_SUFFIX, origin_of
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.slide.parts import find_slides
from napari_wsi_trust.training.cohort.cohort import HEADINGS
from napari_wsi_trust.training.cohort.locate import Locator, NotFoundError
from napari_wsi_trust.training.cohort.sheet import read_rows
from napari_wsi_trust.viewer.worklist.slides import FAILED, Agreement, ListedSlide
from napari_wsi_trust.wording import canonical

FILTERS: dict[str, Callable[[ListedSlide], object]] = {
    "All slides": lambda _: True,
    "Without my term": lambda slide: not slide.review.term,
    "Findings": lambda slide: slide.result and is_finding(slide.result),
    "Negatives": lambda slide: slide.result and is_negative(slide.result),
    "Doubts or no verdict": lambda slide: slide.standing not in (CLEAR, Status.SUPPORTED),
    "Where I disagreed": lambda slide: slide.agreement is Agreement.DISAGREED,
    "In my own words": lambda slide: slide.agreement is Agreement.OWN_WORDS,
}
CASE_HEADINGS = ("case", "case_id", "case id", "accession", "accession number", *HEADINGS["patient"])


@dataclass
class Listing:
    """The slides in and below a folder, and those of any results that lie there."""

    folder: Path
    #: By resolved path.
    slides: dict[Path, ListedSlide]
    #: In the order shown.
    cases: list[Case]
    batch_results: dict[Path, list[Path]]

    @classmethod
    def of(cls, folder: Path) -> Self:
        """List a folder without reading its slides."""
        folder = followed(folder)
        batch_results = defaultdict[Path, list[Path]](list)
        for file in folder.rglob(f"*{RESULT_SUFFIX}"):
            if slide := origin_of(file)[0]:
                batch_results[slide].append(file)
        paths = [*map(followed, find_slides(folder)), *batch_results]
        if not paths:
            raise TrustError(f"The folder {folder} holds no slides or images; choose another.")
        slides = {path: ListedSlide(path=path) for path in paths}
        return cls(folder, slides, group_into_cases(slides), dict(batch_results))

    def name_of(self, path: Path) -> str:
        """Return a slide's name, with the folders that tell it from others."""
        return str(path.relative_to(self.folder)) if self.folder in path.parents else path.name

    def case_with(self, path: Path) -> Case:
        """Return the case of a listed slide."""
        return next(case for case in self.cases if path in case.slides)

    def conclusion(self, case: Case) -> Conclusion:
        """Return what the verdicts on all of a case's slides come to, whichever are filtered out."""
        return conclude_case([self.slides[path].result for path in case.slides])

    def update(self, found: ListedSlide) -> None:
        """Take in what was looked up. Areas, and why an analysis failed, hold while it is the same slide."""
        earlier = self.slides[found.path]
        if earlier.fingerprint in ("", found.fingerprint):
            failure = "" if found.result else found.failure or earlier.failure
            is_same_scale = earlier.areas and found.own_mpp in (None, earlier.areas.mpp)
            found = replace(found, areas=earlier.areas if is_same_scale else None, failure=failure)
        self.slides[found.path] = found

    def forget_areas(self) -> None:
        """Drop what was measured, so that no table mixes two classifiers or scales."""
        self.slides.update({path: replace(slide, areas=None) for path, slide in self.slides.items() if slide.areas})

    def put_in_order(self) -> None:
        """Put the most serious case first, and those with nothing analysed last. Otherwise they go by name."""

        def need(case: Case) -> tuple[bool, tuple[int, int, float]]:
            slides = [self.slides[path] for path in case.slides]
            is_begun = any(slide.standing != NOT_ANALYSED for slide in slides)
            return is_begun, max(seriousness(slide.result) for slide in slides)

        self.cases.sort(key=lambda case: canonical(case.name))
        self.cases.sort(key=need, reverse=True)

    def rows(self, filter_name: str, search: str, current: Path | None) -> list[Case | Path]:
        """Return the slides to show, each case of several under its heading. The current slide always stays."""
        rows: list[Case | Path] = []
        for case in self.cases:
            shown = [
                path
                for path in case.slides
                if path == current or (FILTERS[filter_name](self.slides[path]) and self._holds(case, path, search))
            ]
            rows += [case, *shown] if shown and case.patient else shown
        return rows

    def counts(self) -> str:
        """Return how far the model and the pathologist are, and how often they disagreed."""
        standings = Counter(slide.standing for slide in self.slides.values())
        agreements = Counter(slide.agreement for slide in self.slides.values())
        total = len(self.slides)
        failed = f", {standings[FAILED]} failed" if standings[FAILED] else ""
        analysed = f"{total - standings[NOT_ANALYSED] - standings[FAILED]} of {total} analysed{failed}."
        signed = f"{total - agreements[Agreement.NO_TERM]} with your term"
        own_words = f", {agreements[Agreement.OWN_WORDS]} in own words" if agreements[Agreement.OWN_WORDS] else ""
        return f"{analysed} {signed}: {agreements[Agreement.DISAGREED]} disagreed{own_words}."

    def regroup(self) -> None:
        """Find the cases again, after a correction."""
        self.cases = group_into_cases(self.slides)
        self.put_in_order()

    def assign_from_sheet(self, sheet: Path) -> list[int]:
        """Put slides into the cases that a sheet names, and return the numbers of its rows that placed none."""
        headings = {"slide": HEADINGS["slide"], "case": CASE_HEADINGS}
        try:
            rows = read_rows(sheet, headings, ["slide", "case"])
        except TrustError as error:
            raise TrustError(str(error).partition(", or name yours")[0].removesuffix(".") + ".") from error
        locator = Locator(self.folder)
        names: dict[Path, str] = {}
        unused = []
        for number, row in rows.items():
            try:
                path = locator.slide(row["slide"])
            except NotFoundError:
                path = None
            if path not in self.slides or path is None or not row["case"]:
                unused.append(number)
            elif canonical(names.setdefault(path, row["case"])) != canonical(row["case"]):
                raise TrustError(f"Row {number} of {sheet.name} puts {path.name} into a second case; keep one.")
        assign_cases(names, self.folder)
        return unused

    def write_table(self, paths: Iterable[Path], file: Path) -> None:
        """Write these slides' rows as CSV."""
        case_names = {path: case.name for case in self.cases if case.patient for path in case.slides}
        of_areas: dict[str, object] = {}
        rows = []
        for path in paths:
            slide = self.slides[path]
            cells = verdict_row(slide.result) if slide.result else {"status": slide.standing, "reasons": slide.failure}
            cells |= {"slide": self.name_of(path), "case": case_names.get(path), "agreement": slide.agreement}
            cells |= {"pathologist_term": slide.review.term, "pathologist_note": slide.review.note}
            if slide.areas:
                of_areas = {"classifier": slide.areas.classifier, **area_cells(slide.areas.areas_mm2)}
                cells |= of_areas
            rows.append(cells)
        of_model = [column for column in VERDICT_COLUMNS if column not in ("result", "path", "region")]
        own = ["pathologist_term", "pathologist_note", "agreement", "case"]
        write_table([*of_model, *own, *of_areas], rows, file)

    def _holds(self, case: Case, path: Path, search: str) -> bool:
        if not search:
            return True
        review = self.slides[path].review
        return canonical(search) in canonical(f"{case.name} {self.name_of(path)} {review.term or ''}")
