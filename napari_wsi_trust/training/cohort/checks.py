"""Problems that lie between the rows of a sheet."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping

from napari_wsi_trust.training.cohort.sample import Sample

MOST_ROWS_NAMED = 5

#: The number of the row that first named each sample.
RowNumbers = Mapping[Sample, int]


def contradictions(rows: RowNumbers) -> Iterator[str]:
    """A line for each file that is listed with different values, or for each patient whose rows list the files."""
    listings = defaultdict(list)
    for sample in rows:
        listings[sample.path, sample.task, sample.region].append(sample)
    by_rows = defaultdict(list)
    for samples in listings.values():
        if len(samples) > 1:
            by_rows[tuple(rows[sample] for sample in samples)].append(samples)
    for numbers, (samples, *other_files) in by_rows.items():
        first = samples[0]
        name = first.path.name
        if first.has_named_patient and all(sample.patient == first.patient for sample in samples):
            name = f"Patient {first.patient}" if other_files else f"{name} (patient {first.patient})"
        terms = dict.fromkeys(sample.term or "background" for sample in samples)
        values = "as " + " and as ".join(terms) if len(terms) > 1 else "with different values"
        yield f"{name} is listed twice under {first.task}, in {_rows(list(numbers))}, {values}; keep one."


def missing_patients(rows: RowNumbers, *, one_slide_per_patient: bool) -> Iterator[str]:
    """A line for each task and site in which only some rows name a patient.

    The others may be further slides of those patients, and would then be both learnt and tested.
    """
    groups = defaultdict(list)
    for sample in rows:
        if sample.term:
            groups[sample.task, sample.site].append(sample)
    for (task, site), samples in groups.items():
        named = {(sample.patient, sample.path) for sample in samples if sample.has_named_patient}
        unnamed = [rows[sample] for sample in samples if not sample.has_named_patient]
        has_one_slide_each = len(named) == len({patient for patient, _ in named})
        if named and unnamed and not (one_slide_per_patient and has_one_slide_each):
            where = f"{task} at {site}" if site else task
            yield f"Fill in the patient in {_rows(unnamed)}: the other rows of {where} name theirs."


def misspellings(rows: RowNumbers) -> Iterator[str]:
    """A line for each task, term, site or patient that is spelt in two ways that a reader would take for one."""
    for column in ("task", "term", "site", "patient"):
        first: dict[str, Sample] = {}
        spellings = {getattr(sample, column): sample for sample in rows if getattr(sample, column)}
        for name, sample in spellings.items():
            other = first.setdefault(_as_read(name), sample)
            if other is not sample and (column != "patient" or sample.has_named_patient):
                where = _rows(sorted([rows[other], rows[sample]]))
                yield f"The {column} is spelt {getattr(other, column)!r} and {name!r} in {where}; use one spelling."


def _as_read(name: str) -> str:
    """Without invisible characters, full-width forms and a closing stop."""
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name)))
    return visible.rstrip(".,; ")


def _rows(numbers: list[int]) -> str:
    distinct = list(dict.fromkeys(numbers))
    more = f" and {len(distinct) - MOST_ROWS_NAMED:,} more" if len(distinct) > MOST_ROWS_NAMED else ""
    return ("rows " if len(distinct) > 1 else "row ") + ", ".join(map(str, distinct[:MOST_ROWS_NAMED])) + more
