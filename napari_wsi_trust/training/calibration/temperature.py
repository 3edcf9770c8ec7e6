"""Scaling probabilities so that they match how often held-out cases were right."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from napari_wsi_trust.model.task import Calibration, Supervision, Task
from napari_wsi_trust.training.calibration.replay import Replay

LEAST_CASES_FOR_TEMPERATURE = 20
TEMPERATURES = (0.1, 20.0)


def fit_temperatures(task: Task, replays: Sequence[Replay]) -> Calibration:
    """Return a calibration with the temperatures of the decoder and of the fusion, and no threshold."""
    slides = [replay for replay in replays if replay.inputs is Supervision.SLIDES]
    if len(slides) < len(replays) and not task.is_experimental and slides:
        replays = slides  # However few. Tiles err in other ways than slides do, and slides are what the task is for.
    elif len(replays) < LEAST_CASES_FOR_TEMPERATURE:
        return Calibration()
    truth = torch.tensor([task.terms.index(replay.sample.term or "") for replay in replays])
    last = [replay.predictions[-1] for replay in replays]
    return Calibration(
        temperature=_temperature(torch.stack([each.logits(task) for each in last]), truth),
        fusion_temperature=_temperature(torch.stack([each.fused(task).log1p() for each in last]), truth),
    )


def _temperature(logits: Tensor, truth: Tensor) -> float:
    def log_loss(log_temperature: float) -> float:
        # As if one more case were wrong: a cohort without errors would otherwise call for certainty.
        smoothing = 2 / (len(truth) + 2)
        return float(
            torch.nn.functional.cross_entropy(logits / np.exp(log_temperature), truth, label_smoothing=smoothing)
        )

    return float(np.exp(optimize.minimize_scalar(log_loss, bounds=np.log(TEMPERATURES), method="bounded").x))
