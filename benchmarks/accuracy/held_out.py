"""What the benchmarks that fit models share."""

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.training.calibration.outcomes import outcome_of
from napari_wsi_trust.training.calibration.ranking import auc
from napari_wsi_trust.training.calibration.replay import Replay


def outcomes(model, samples):
    """At the first prediction, without the tiles that hold no tissue."""
    analyzer = Analyzer(model)
    for sample in samples:
        replay = Replay(sample, analyzer)
        try:
            replay.examine_until(lambda: True)
        except TrustError:
            continue
        yield outcome_of(replay, model.config.tasks[model.config.task_index(sample.task)])


def scores(truth, probabilities):
    accuracy = sum(shares.argmax() == true for shares, true in zip(probabilities, truth, strict=True)) / len(truth)
    return f"{auc(truth, probabilities):.3f} / {accuracy:.3f}"
