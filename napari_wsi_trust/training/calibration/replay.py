"""A labelled case put through the analysis itself, with every look kept so that any threshold can be tried on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.analysis.prediction import Prediction
from napari_wsi_trust.model.config import Task
from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.verdict.rules import Observations, judge
from napari_wsi_trust.verdict.stopping import should_stop


def stopping_point(task: Task, seen: Sequence[Observations], *, is_all: bool) -> tuple[int, Status] | None:
    """The look at which a default analysis ends, and its status. None if it would go on past these."""
    verdicts: list[tuple[str, Status]] = []
    for index, observations in enumerate(seen):
        verdicts.append((observations.term, judge(task, observations)[0]))
        if should_stop(Effort.NORMAL, verdicts) or (is_all and index == len(seen) - 1):
            return index, verdicts[-1][1]
    return None


@dataclass(eq=False)
class Replay:
    sample: Sample
    analyzer: Analyzer
    site_is_new: bool = False
    looks: list[Prediction] = field(default_factory=list)

    @property
    def is_all(self) -> bool:
        return self.looks[-1].circumstances.is_last_look

    def look_until(self, is_enough: Callable[[], object]) -> None:
        """From the start. TileBatch that were embedded before come from the cache."""
        self.looks = []
        sample = self.sample
        with self.analyzer.open(sample.path, sample.task, sample.mpp, region=sample.region) as case:
            for step in case.steps():
                if isinstance(step, Prediction):
                    self.looks.append(step)
                    if is_enough():
                        return

    def settle(self, task: Task) -> None:
        """Prediction as far as a default analysis would."""
        if not self.looks or self.end(task) is None:
            self.look_until(lambda: self.end(task))

    def observations(self, task: Task) -> list[Observations]:
        return [look.observations(task, site_is_new=self.site_is_new) for look in self.looks]

    def end(self, task: Task) -> tuple[int, Status] | None:
        return stopping_point(task, self.observations(task), is_all=self.is_all)
