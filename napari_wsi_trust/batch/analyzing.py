"""The jobs of `wsi-trust analyze`. A run that finds all its work done never imports torch."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from napari_wsi_trust.batch.already_done import analysis_key
from napari_wsi_trust.batch.inputs import followed
from napari_wsi_trust.batch.jobs import Job, setting_up
from napari_wsi_trust.batch.progress import Entry
from napari_wsi_trust.batch.results import ResultsFolder
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.model.digest import model_digest
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.wording import percent

if TYPE_CHECKING:
    from napari_wsi_trust.analysis.pipeline import Analyzer


@dataclass(frozen=True)
class Analyses:
    """One request, made of many inputs. Its paths are absolute."""

    request: AnalysisRequest

    @functools.cached_property
    def model_digest(self) -> str:
        return model_digest(self.request.model_folder)

    def jobs(self, inputs: Sequence[Path], out: Path | None) -> list[Job[Entry]]:
        slides = list(map(followed, inputs))
        names = ResultsFolder(out).reserve_names(slides) if out else {}
        _ = self.model_digest  # Now, so that every job carries it.
        return [
            Job(path, functools.partial(self._entry, path, out, names.get(slide, [])))
            for path, slide in zip(inputs, slides, strict=True)
        ]

    def analyze(self, path: Path) -> Result:
        with setting_up():
            analyzer = _analyzer(self.request.model_folder, self.model_digest, self.request.device)
        with tqdm(unit="tile", leave=False, disable=None) as bar:

            def show(update: Update) -> None:
                if update.total != bar.total:
                    bar.reset(update.total)
                bar.set_description(update.stage, refresh=False)
                bar.update(update.done - bar.n)

            return analyzer.analyze(path, self.request, show)

    def _entry(self, path: Path, out: Path | None, names: Sequence[str]) -> Entry:
        key = analysis_key(path, self.request)
        if out and (earlier := ResultsFolder(out).find(key, names)):
            return _entry_of(*earlier, was_done=True)
        result = self.analyze(path)
        return _entry_of(result, out and ResultsFolder(out).save(result, key, names)[0])


@functools.lru_cache(maxsize=1)
def _analyzer(folder: Path, key: str, device: str) -> "Analyzer":
    """One a process. A worker outlives a run, so `key` tells it of a model that was replaced."""
    from napari_wsi_trust.analysis.pipeline import Analyzer
    from napari_wsi_trust.model.folder import load_model

    model = load_model(folder)
    if model_digest(folder) != key:
        raise TrustError(f"The model in {folder} is not the one that the run began with; restore it, or start again.")
    return Analyzer(model, device)


def _entry_of(result: Result, saved: Path | None, *, was_done: bool = False) -> Entry:
    """Not the result itself, whose thumbnail would carry the slide's pixels over the network."""
    summary = result.summary() | ({"result": saved.name} if saved else {})
    return Entry(summary, in_words(result), f"{result.model} {result.model_digest}", was_done)


def in_words(result: Result) -> str:
    return "\n".join(
        [
            f"{result.slide.path.name}: {result.headline} ({result.status})",
            *(f"  - {reason}" for reason in result.reasons),
            f"  {result.task}: "
            + ", ".join(f"{term} {percent(share)}" for term, share in result.probabilities.items()),
            f"  uncertainty {result.uncertainty:.2f}, conflict {result.conflict:.2f}",
            f"  {result.seconds:.1f} s on {result.device}",
        ]
    )
