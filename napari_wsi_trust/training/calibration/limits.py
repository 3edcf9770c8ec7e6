"""Setting a task's limits from held-out cases, one for each patient."""

from collections.abc import Sequence

import numpy as np

from napari_wsi_trust.model.task import Limits, Supervision, Task
from napari_wsi_trust.training.calibration.replay import Replay
from napari_wsi_trust.training.recipe import RECIPE

# The shares of held-out cases that lie beyond each limit.
BLURRED_SHARE = 0.02
UNUSUAL_SHARE = 0.1
# With no other task of slides to tell it from, only its distance keeps another organ's slide out.
UNUSUAL_SHARE_OF_A_LONE_TASK = 0.2
TOO_DISTANT_SHARE = 0.03
OTHER_ORGAN_SHARE = 0.005
DOUBTFUL_ORGAN_SHARE = 0.2
# For cases too few to have such shares.
UNUSUAL_DEVIATIONS = 2.0
# A single tile is often taken for another organ's, and a limit that let those pass would let any organ pass.
# So for tiles it is this part of what the clearest quarter get, in the term that other tasks claim most.
ORGAN_LIMIT_OF_TILES = 0.7
# Between what held-out sites and held-out organs get.
LEAST_LIKENESS = 0.3
# A handful of cases says little about how far others spread.
DISTANCE_MARGIN = 1.25
LEAST_CASES_WITHOUT_MARGIN = 45


def measure_limits(task: Task, replays: Sequence[Replay]) -> Limits:
    """Return limits that nearly all of these cases stay within."""
    measured = [replay.predictions[-1].measured for replay in replays]
    margin = DISTANCE_MARGIN if len(replays) < LEAST_CASES_WITHOUT_MARGIN else 1
    distances = [each.distance for each in measured]
    tasks = replays[0].analyzer.model.config.tasks
    is_lone = [each.name for each in tasks if each.supervision is Supervision.SLIDES] == [task.name]
    limits = Limits(
        least_organ_over_chance=_least_organ_over_chance(task, replays),
        # A small cohort may be so varied that no new case is much like it.
        least_likeness=min(LEAST_LIKENESS, max(each.likeness for each in measured) / 2),
        usual_distance=margin
        * np.quantile(distances, 1 - (UNUSUAL_SHARE_OF_A_LONE_TASK if is_lone else UNUSUAL_SHARE)),
        usual_distance_of_slides=_usual_distance_of_slides(replays),
        usual_organ_of_slides=_usual_organ_of_slides(task, replays),
        largest_distance=margin * np.quantile(distances, 1 - TOO_DISTANT_SHARE),
    )
    if replays[0].sample.features:
        return limits
    sharpness = np.concatenate([each.sample_sharpness for each in measured])
    other_stain_share = np.quantile([each.other_stain_share for each in measured], 1 - TOO_DISTANT_SHARE)
    of_pixels = {
        "least_sharpness": float(np.quantile(sharpness, BLURRED_SHARE)),
        "largest_other_stain_share": float(other_stain_share + 1) / 2,
    }
    return limits.model_copy(update=of_pixels)


def _usual_distance_of_slides(replays: Sequence[Replay]) -> float | None:
    distances = [r.predictions[-1].measured.distance for r in replays if r.inputs is Supervision.SLIDES]
    if not RECIPE.least_slide_patients <= len(distances) < len(replays):
        return None
    return float(np.mean(distances) + UNUSUAL_DEVIATIONS * np.std(distances, ddof=1))


def _usual_organ_of_slides(task: Task, replays: Sequence[Replay]) -> float:
    shares = [r.predictions[-1].measured.organ_over_chance for r in replays if r.inputs is Supervision.SLIDES]
    # A task learnt from slides alone has the organ in its distance.
    if task.supervision is Supervision.SLIDES or len(shares) < RECIPE.least_slide_patients:
        return 0
    return float(np.quantile(shares, DOUBTFUL_ORGAN_SHARE))


def _least_organ_over_chance(task: Task, replays: Sequence[Replay]) -> float:
    shares = np.array([replay.predictions[-1].measured.organ_over_chance for replay in replays])
    if task.supervision is Supervision.SLIDES:
        # Under 1 only where tasks share an organ, or the organs are hard to tell apart.
        return min(float(np.quantile(shares, OTHER_ORGAN_SHARE)), 0.999)
    terms = np.array([replay.sample.term for replay in replays])
    clearest = [float(np.quantile(shares[terms == term], 0.75)) for term in set(terms)]
    # A slide's muscle, fat and inflammation belong to no organ, so it gets less than a tile does.
    of_slides = [share for share, replay in zip(shares, replays, strict=True) if replay.inputs is Supervision.SLIDES]
    if len(of_slides) >= RECIPE.least_slide_patients:
        clearest.append(float(np.quantile(of_slides, TOO_DISTANT_SHARE)))
    return ORGAN_LIMIT_OF_TILES * min(clearest)
