"""A validation as a dated page, with a page of its own for each discordant case."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scipy import stats

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.evaluation.cases import write_cases
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import write_export
from napari_wsi_trust.export.pages import page
from napari_wsi_trust.files import write_text
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.model.validations import Validation
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.slide.identity import digest_of
from napari_wsi_trust.slide.scope import Scope
from napari_wsi_trust.training.calibration.outcomes import Outcome
from napari_wsi_trust.training.progress import counted
from napari_wsi_trust.wording import percent


class TermRow(NamedTuple):
    """How one term, or all findings together, fared."""

    name: str
    sensitivity: str
    specificity: str
    missed: int
    named_wrongly: int
    supported: int
    supported_wrongly: int


@dataclass(frozen=True)
class Trial:
    """A validation, with the task as it would leave it and how each case then ends."""

    validation: Validation
    task: Task
    outcomes: list[Outcome]

    @property
    def supported_share(self) -> str:
        """With its interval."""
        return _share([outcome.status is Status.SUPPORTED for outcome in self.outcomes])

    @property
    def discordant(self) -> list[Outcome]:
        """The cases that were named wrongly, the most confident first."""
        return sorted((each for each in self.outcomes if each.is_wrong), key=lambda each: -each.confidence)

    def rows(self) -> Iterator[TermRow]:
        """Yield a row for each term, after one for all findings if there are several beside a negative."""
        findings = set(self.task.terms) - set(self.task.negatives)
        if self.task.negatives and len(findings) > 1:
            yield self._row("any finding", findings)
        yield from (self._row(term, {term}) for term in self.task.terms)

    def _row(self, name: str, terms: Collection[str]) -> TermRow:
        found = [each.term in terms for each in self.outcomes if each.sample.term in terms]
        spared = [each.term not in terms for each in self.outcomes if each.sample.term not in terms]
        supported = [each for each in self.outcomes if each.term in terms and each.status is Status.SUPPORTED]
        wrongly = sum(each.sample.term not in terms for each in supported)
        return TermRow(
            name, _share(found), _share(spared), found.count(False), spared.count(False), len(supported), wrongly
        )


def write_report(trials: Sequence[Trial], notes: Sequence[str], analyzer: Analyzer, model: Path, out: Path) -> None:
    """Write `report.html`, `cases.csv` and the pages in `discordant/`."""
    write_cases([outcome for trial in trials for outcome in trial.outcomes], out)
    discordant = [outcome.sample for trial in trials for outcome in trial.discordant]
    links = {sample: f"discordant/{digest_of(sample)[:16]}.html" for sample in discordant}
    write_text(out / "report.html", page("validation.html", trials=trials, notes=notes, links=links))
    for sample in counted(discordant, "Drawing discordant cases", "case"):
        scope = Scope(region_wkt=sample.region.wkt if sample.region else None)
        request = AnalysisRequest(model=model, task=sample.task, mpp=sample.mpp, site=sample.site, scope=scope)
        contents = Contents.of_result(analyzer.analyze(sample.path, request), Review(sample.term))
        write_export([contents], "report", out / links[sample])


def _share(hits: Sequence[bool]) -> str:
    if not hits:
        return "no cases"
    low, high = stats.binomtest(sum(hits), len(hits)).proportion_ci()
    return f"{percent(sum(hits) / len(hits))} ({percent(low)} to {percent(high)}), {sum(hits)} of {len(hits)}"
