"""The samples that a sheet names, checked before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from napari_wsi_trust.errors import ScaleError, TrustError, explain
from napari_wsi_trust.features.feature_files import is_feature_file, read_bag
from napari_wsi_trust.model.ladder import Ladder, LadderSetting
from napari_wsi_trust.slide.parts import SLIDE_SUFFIXES, fingerprint
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.training.cohort.checks import contradictions, missing_patients, misspellings
from napari_wsi_trust.training.cohort.locate import TCGA_PATIENT, Locator, NotFoundError
from napari_wsi_trust.training.cohort.regions import labelled_areas
from napari_wsi_trust.training.cohort.sample import Kind, Sample
from napari_wsi_trust.training.cohort.sheet import read_rows
from napari_wsi_trust.training.progress import counted, say
from napari_wsi_trust.wording import canonical

# One label holds for all of an image this small, which is not true of a whole slide.
TILE_SIDE_UM = (20, 1000)
HEADINGS = {
    "slide": ("slide", "slide_id"),
    "task": ("task",),
    "term": ("term",),
    "patient": tuple(name + end for end in ("", "_id", " id", "id") for name in ("patient", "case", "subject")),
    "site": ("site",),
    "mpp": ("mpp",),
    "region": ("region",),
}
#: The term, or class, of tissue that occurs beside any diagnosis and proves none.
BACKGROUND = "(background)"


@dataclass(frozen=True)
class Cohort:
    """A sheet, and what the user says about it."""

    sheet: Path
    #: The sheet's own heading, by column.
    columns: Mapping[str, str] = field(default_factory=dict)
    slides: Path | None = None
    #: For rows that name none.
    task: str | None = None
    skip_incomplete: bool = False
    #: Each task's sheet of tiles that prove none of its terms.
    backgrounds: Sequence[tuple[str, Path]] = ()
    #: Whether the user vouches that files with no patient are each from a different one.
    one_slide_per_patient: bool = False
    #: The encoder of feature files that do not name theirs.
    feature_encoder: str | None = None

    def read(self, ladder: LadderSetting) -> tuple[list[Sample], list[str]]:
        """The samples of the good rows, and every problem found."""
        if unknown := set(self.columns) - set(HEADINGS):
            raise TrustError(f"--column {unknown.pop()} is not a column; choose from {', '.join(HEADINGS)}.")
        row_numbers: dict[Sample, int] = {}
        problems = list[str]()
        normals = set[Path]()
        skipped = 0
        for background_task, sheet in [(None, self.sheet), *self.backgrounds]:
            folder = sheet.resolve().parent
            locator = Locator(folder if background_task or not self.slides else self.slides.resolve())
            rows = self._rows(sheet, background_task)
            for number, row in counted(rows.items(), "Checking the sheet", "row"):
                try:
                    for sample in _samples(row, locator, folder, ladder, self.feature_encoder):
                        row_numbers.setdefault(sample, number)
                except (TrustError, OSError) as error:
                    if self.skip_incomplete and isinstance(error, NotFoundError):
                        skipped += 1
                    else:
                        problems.append(f"{sheet.name}, row {number}: {explain(error)}")
            normals |= locator.normals_left_out
        if skipped:
            say(f"Left out {skipped} row(s) with no file or no term")
        if normals := normals - {sample.path for sample in row_numbers}:
            say(f"Left out {len(normals)} slide(s) of normal tissue (TCGA sample types 10 to 19) from patients' rows")
        if not row_numbers and not problems:
            problems.append(f"{self.sheet.name} has no rows with a slide and a term; add some, or check --slides.")
        problems += contradictions(row_numbers)
        problems += misspellings(row_numbers)
        problems += missing_patients(row_numbers, one_slide_per_patient=self.one_slide_per_patient)
        return list(map(_own_patient, row_numbers) if self.one_slide_per_patient else row_numbers), problems

    def _rows(self, sheet: Path, background_task: str | None) -> dict[int, dict[str, str]]:
        named = {} if background_task else {column: (canonical(name),) for column, name in self.columns.items()}
        task = background_task or self.task
        by_patient = "patient" in named and "slide" not in named
        required = [*named, *([] if by_patient else ["slide"]), *([] if task else ["task"])]
        headings = HEADINGS | named
        if "slide" in named:  # A column of slides names no patients, whatever its heading.
            headings["patient"] = tuple(name for name in headings["patient"] if name not in named["slide"])
            required = [column for column in required if headings[column]]
        rows = read_rows(sheet, headings, required)
        if not background_task and not any(row["term"] or row["region"] for row in rows.values()):
            read_rows(sheet, headings, [*required, "term"])
        by_patient = by_patient and not any(row["slide"] for row in rows.values())
        for row in rows.values():
            row["task"] = background_task or row["task"] or task or ""
            row["term"] = BACKGROUND if background_task else canonical(row["term"])
            barcode = row["slide"] if TCGA_PATIENT.fullmatch(row["slide"]) else ""
            row["slides of"] = row["patient"] if by_patient else barcode
        return rows


def _samples(
    row: dict[str, str], locator: Locator, folder: Path, ladder: LadderSetting, encoder: str | None
) -> list[Sample]:
    filled = {"slide": row["slide"] or row["slides of"], "task": row["task"], "term": row["term"] or row["region"]}
    if empty := [column for column, cell in filled.items() if not cell]:
        raise NotFoundError(f"Fill in {' and '.join(empty)}, or leave such rows out with --skip-incomplete.")
    samples = []
    for path in locator.slides_of(row["slides of"]) if row["slides of"] else [locator.slide(row["slide"])]:
        sample = Sample(
            path=path,
            task=canonical(row["task"]),
            term=row["term"] or None,
            patient=_patient(row["patient"], path),
            site=canonical(row["site"]),
        )
        region = folder / row["region"].replace("\\", "/") if row["region"] else None
        found = _features(sample, region, encoder) if is_feature_file(path) else _images(sample, row, region, ladder)
        samples += [replace(each, fingerprint=fingerprint(path)) for each in found]
    if row["term"] == BACKGROUND and not all(sample.kind.is_uniform for sample in samples):
        raise TrustError(f"Background must be regions, or tiles of up to {TILE_SIDE_UM[1]} µm; remove this row.")
    return [replace(sample, term=None) if sample.term == BACKGROUND else sample for sample in samples]


def _patient(cell: str, path: Path) -> str:
    """From the sheet or a TCGA barcode. With neither, the file's path stands in for the patient."""
    if cell.lower().endswith(SLIDE_SUFFIXES) or is_feature_file(Path(cell)):
        cell = ""  # A file's name does not say whose it is.
    barcode = TCGA_PATIENT.match(cell or path.name)
    return canonical(barcode[0] if barcode else cell) or str(path)


def _own_patient(sample: Sample) -> Sample:
    """With a patient known by the slide's content, which stays the same when the file is moved."""
    return sample if sample.has_named_patient else replace(sample, patient=f"slide {sample.fingerprint}")


def terms_of(samples: Sequence[Sample]) -> dict[str, tuple[str, ...]]:
    """The terms of each task, both in alphabetical order."""
    tasks = sorted({sample.task for sample in samples})
    return {task: tuple(sorted({s.term for s in samples if s.task == task and s.term})) for task in tasks}


def _features(sample: Sample, region: Path | None, encoder: str | None) -> list[Sample]:
    if region:
        raise TrustError("A region needs the slide's pixels; name the slide in place of its feature file.")
    return [replace(sample, kind=Kind.FEATURES, features=read_bag(sample.path, encoder).kind)]


def _images(sample: Sample, row: dict[str, str], region: Path | None, ladder: LadderSetting) -> list[Sample]:
    name = sample.path.name
    with Slide(sample.path) as slide:
        try:
            mpp = slide.mpp(float(row["mpp"].replace(",", ".")) if row["mpp"] else None)
        except (ValueError, ScaleError) as error:
            found = repr(row["mpp"]) if row["mpp"] else "empty"
            raise TrustError(f"The mpp column is {found}; enter the µm per pixel of {name}, such as 0.5.") from error
        sides_um = sorted((slide.bounds.width * mpp, slide.bounds.height * mpp))
    if sides_um[0] < TILE_SIDE_UM[0]:
        raise TrustError(f"{name} is only {sides_um[0]:.0f} µm across; check its mpp, or remove it.")
    is_tile = round(sides_um[1]) <= TILE_SIDE_UM[1] and ladder != "thumbnail"
    sample = replace(sample, mpp=mpp, kind=Kind.TILE if is_tile else Kind.SLIDE)
    if ladder != "thumbnail":
        resolved = Ladder(ladder).resolved_count(mpp)
        if resolved < (1 if is_tile else len(ladder)):
            raise TrustError(f"{name} is too coarse ({mpp:g} µm/px) for this ladder; remove it or change --ladder.")
        sample = replace(sample, is_sharp=resolved == len(ladder))
    if region is None:
        return [sample]
    if ladder == "thumbnail":
        raise TrustError("Regions cannot be used with --ladder thumbnail; give scales such as 4,1.")
    areas = labelled_areas(region, slide.bounds, mpp, sample.term)
    return [replace(sample, kind=Kind.REGION, term=term, region=area) for term, area in areas.items()]
