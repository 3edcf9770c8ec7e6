"""A labelled case put through the analysis itself. Every prediction is kept, so that any threshold can be tried."""

from collections.abc import Callable
from dataclasses import dataclass, field

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.analysis.prediction import Prediction
from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.plan import site_of
from napari_wsi_trust.verdict.rules import Verdict
from napari_wsi_trust.verdict.stopping import should_stop


@dataclass(eq=False)
class Replay:
    """A case, the model that analyses it, and its predictions so far."""

    sample: Sample
    analyzer: Analyzer
    predictions: list[Prediction] = field(default_factory=list)

    @property
    def inputs(self) -> Supervision:
        """The kind of input that it is evidence for. A region is a piece of a slide, as a tile is."""
        return Supervision.TILES if self.sample.kind.is_uniform else self.predictions[0].measured.inputs

    def examine_until(self, is_enough: Callable[[], object]) -> None:
        """Analyse it from the start. Tiles that were embedded before come from the store."""
        self.predictions = []
        sample = self.sample
        with self.analyzer.open(sample.path, sample.task, sample.mpp, region=sample.region) as analysis:
            for step in analysis.steps():
                if isinstance(step, Prediction):
                    self.predictions.append(step)
                    if is_enough():
                        return

    def examine_all(self) -> None:
        """Go on until no tissue is left."""
        if not self.predictions[-1].is_last:
            self.examine_until(lambda: False)

    def settle(self, task: Task) -> None:
        """Go on as far as a default analysis would, but for outlining a focus."""
        if not self.predictions or self.end(task) is None:
            self.examine_until(lambda: self.end(task))

    def end(self, task: Task) -> tuple[Prediction, Verdict] | None:
        """Return where a default analysis ends, or None if it would go on past the predictions so far."""
        site = site_of(self.sample)
        verdicts = []
        for prediction in self.predictions:
            verdicts.append(prediction.verdict(task, site))
            if prediction.is_last or should_stop(Effort.NORMAL, verdicts):
                return prediction, verdicts[-1]
        return None
