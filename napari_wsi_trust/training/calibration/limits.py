"""Setting a task's limits from held-out cases, one for each patient."""

from collections.abc import Sequence

import numpy as np
import torch

from napari_wsi_trust.model.config import FocusLimits, Limits, Task
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.verdict.rules import BROAD_FINDING_TILES

# The shares of held-out cases that lie beyond each limit.
BLURRED_SHARE = 0.02
UNUSUAL_SHARE = 0.1
TOO_DISTANT_SHARE = 0.03
OTHER_ORGAN_SHARE = 0.005
# A single tile is often taken for another organ's, and a limit that let those pass would let any organ pass.
# So for tiles it is this part of what the clearest quarter get, in the term that other tasks claim most.
ORGAN_LIMIT_OF_TILES = 0.7
# Between what held-out sites and held-out organs get.
LEAST_LIKENESS = 0.3
# A handful of cases says little about how far others spread.
DISTANCE_MARGIN = 1.25
LEAST_CASES_WITHOUT_MARGIN = 45
SIZE_MARGIN = 4


def measure_limits(task: Task, replays: Sequence[Replay]) -> Limits:
    looks = [replay.looks[-1] for replay in replays]
    distances = [max(look.distance for look in replay.looks) for replay in replays]
    organ_shares = [min(look.organ_over_chance for look in replay.looks) for replay in replays]
    has_margin = len(replays) < LEAST_CASES_WITHOUT_MARGIN
    usual, largest = np.quantile(distances, [1 - UNUSUAL_SHARE, 1 - TOO_DISTANT_SHARE]) * DISTANCE_MARGIN**has_margin
    terms = np.array([replay.sample.term for replay in replays])
    clearest = min(float(np.quantile(np.compress(terms == term, organ_shares), 0.75)) for term in set(terms))
    least_organ = ORGAN_LIMIT_OF_TILES * clearest
    if task.learnt_from_slides:
        # Under 1 only where tasks share an organ, or the organs are hard to tell apart.
        least_organ = min(float(np.quantile(organ_shares, OTHER_ORGAN_SHARE)), 0.999)
    usual_other_stain = np.quantile([look.other_stain_share for look in looks], 1 - TOO_DISTANT_SHARE)
    most_fields = max(SIZE_MARGIN * max(look.circumstances.tissue_tiles for look in looks), BROAD_FINDING_TILES)
    clean = []
    findings = []
    for replay, look in zip(replays, looks, strict=True):
        if look.finding_log_odds is not None and replay.sample.term in task.negatives:
            clean.append(look.finding_log_odds)
        elif look.finding_log_odds is not None:
            findings.append(float(look.finding_log_odds.max()))
    focus = None
    if clean and findings:
        deviation, mean = torch.std_mean(torch.cat(clean), correction=0)
        focus = FocusLimits(
            clean_mean=mean.item(), clean_deviation=deviation.item(), finding_median=np.median(findings)
        )
    sharpness = torch.cat([look.sharpness for look in looks]).numpy()
    return Limits(
        least_sharpness=0 if replays[0].sample.features else np.quantile(sharpness, BLURRED_SHARE),
        least_organ_over_chance=least_organ,
        # A small cohort may be so varied that no new case is much like it.
        least_likeness=min(LEAST_LIKENESS, max(look.likeness for look in looks) / 2),
        largest_other_stain_share=1 if replays[0].sample.features else (usual_other_stain + 1) / 2,
        usual_distance=usual,
        largest_distance=largest,
        focus=focus,
        most_fields=None if task.learnt_from_slides else most_fields,
    )
