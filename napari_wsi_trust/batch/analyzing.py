"""Analysing one input or many. A run that finds all its work done never imports torch."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from napari_wsi_trust.batch.already_done import analysis_key
from napari_wsi_trust.batch.inputs import followed
from napari_wsi_trust.batch.jobs import Job, setting_up
from napari_wsi_trust.batch.progress import Batch, Entry, Printing
from napari_wsi_trust.batch.results import ResultsFolder
from napari_wsi_trust.batch.summary import VERDICT_COLUMNS, verdict_row
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.sentences import cautions, foci_note
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.model.digest import model_digest
from napari_wsi_trust.result.case import standing
from napari_wsi_trust.result.maps import offers_terms
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.wording import canonical, percent

if TYPE_CHECKING:
    from napari_wsi_trust.analysis.pipeline import Analyzer


def analyze_one(path: Path, request: AnalysisRequest, out: Path | None = None) -> Result:
    """Return the input's result. With `out` it is saved there, or taken from there if it was done before."""
    analyses = _Analyses.of(request)
    with Batch([path], out, printing="nothing", columns=VERDICT_COLUMNS) as batch:
        result, entry = analyses.finish(path, out, _names([path], out)[path])
        batch.add(path, entry)
    return result


def analyze_many(
    inputs: Sequence[Path], request: AnalysisRequest, out: Path | None, printing: Printing, scheduler: str | None
) -> Batch:
    """Analyse each input, past those that fail, and return the finished run. All paths are absolute."""
    with Batch(inputs, out, printing=printing, columns=VERDICT_COLUMNS) as batch:
        if request.region and len(inputs) > 1:
            raise TrustError("A region belongs to one slide; give --region with one input at a time.")
        analyses = _Analyses.of(request)
        names = _names(inputs, out)
        batch.run([Job(path, functools.partial(analyses.entry, path, out, names[path])) for path in inputs], scheduler)
    return batch


def in_words(result: Result) -> str:
    """Return a result as the terminal shows it."""
    lines = [f"{result.slide.path.name}: {result.headline} ({standing(result)})"]
    lines += [f"  - {sentence}" for sentence in (*result.reasons, *cautions(result), foci_note(result)) if sentence]
    if offers_terms(result):
        terms = ", ".join(f"{term} {percent(share)}" for term, share in result.probabilities.items())
        lines.append(f"  confidence {percent(result.confidence)}; {result.task}: {terms}")
    lines.append(f"  uncertainty {result.uncertainty:.2f}, conflict {result.conflict:.2f}")
    lines.append(f"  {result.seconds:.1f} s on {result.device}; lab {result.site}")
    return "\n".join(lines)


@dataclass(frozen=True)
class _Analyses:
    """One request, made of many inputs."""

    request: AnalysisRequest
    #: As the run begins. Every job carries it, so that a model which is replaced meanwhile is noticed.
    model_digest: str

    @staticmethod
    def of(request: AnalysisRequest) -> "_Analyses":
        """A wrong model or task is reported once, before any input is read."""
        config = read_config(request.model_folder)
        task = None if request.task is None else config.tasks[config.task_index(request.task)].name
        return _Analyses(replace(request, task=task, site=canonical(request.site)), model_digest(request.model_folder))

    def entry(self, path: Path, out: Path | None, names: Sequence[str]) -> Entry:
        """Not the result itself, whose thumbnail would carry the slide's pixels over the network."""
        return self.finish(path, out, names)[1]

    def finish(self, path: Path, out: Path | None, names: Sequence[str]) -> tuple[Result, Entry]:
        key = analysis_key(path, self.request)
        if out and (earlier := ResultsFolder(out).find(key, names)):
            return earlier[0], self._entry_of(*earlier, was_done=True)
        result = self._analyze(path)
        saved = ResultsFolder(out).save(result, key, names)[0] if out else None
        return result, self._entry_of(result, saved, was_done=False)

    def _analyze(self, path: Path) -> Result:
        folder = self.request.model_folder
        with setting_up():
            analyzer = _analyzer(folder, model_digest(folder), self.request.device)
            if analyzer.model.digest != self.model_digest:
                raise TrustError(f"The model in {folder} is not the one that the run began with; start again.")
        with tqdm(unit="tile", leave=False, disable=None) as bar:

            def show(update: Update) -> None:
                if update.total != bar.total:
                    bar.reset(update.total)
                bar.set_description(update.stage, refresh=False)
                bar.update(update.done - bar.n)

            return analyzer.analyze(path, self.request, show)

    def _entry_of(self, result: Result, saved: Path | None, *, was_done: bool) -> Entry:
        file = {"result": saved.name} if saved else {}
        row = verdict_row(result) | file | {"region": self.request.region}
        return Entry(summary=result.summary() | file, words=in_words(result), row=row, was_done=was_done)


def _names(inputs: Sequence[Path], out: Path | None) -> dict[Path, list[str]]:
    reserved = ResultsFolder(out).reserve_names(map(followed, inputs)) if out else {}
    return {path: reserved.get(followed(path), []) for path in inputs}


@functools.lru_cache(maxsize=1)
def _analyzer(folder: Path, _digest: str, device: str) -> "Analyzer":
    """One a process. A worker or a notebook outlives a run, so the digest tells it of a model that was replaced."""
    from napari_wsi_trust.analysis.pipeline import Analyzer
    from napari_wsi_trust.model.folder import load_model

    return Analyzer(load_model(folder), device)
