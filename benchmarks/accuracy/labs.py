"""What a model supports at labs that it has not seen, before and after validation on part of their patients.

    python benchmarks/accuracy/labs.py COHORT

Sites are held out in five folds. A lab is a held-out site with over 55 patients and two terms or, since few sites
have both, all of a fold's sites together. Each site is split at random 200 times and each fold 40, and as often again
with shuffled labels, and resampled with replacement.
"""

import sys
from collections import Counter, defaultdict

import numpy as np
from tcga_folds import held_out, once_a_patient, samples_in, with_sample

from napari_wsi_trust.evaluation.decision import decide
from napari_wsi_trust.model.task import USUAL_ERROR_RATE
from napari_wsi_trust.model.validations import Answer
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.outcomes import outcome_of
from napari_wsi_trust.training.calibration.ranking import auc

SPLITS = 200
VALIDATED_SHARE = 0.75
LEAST_PATIENTS = 55


def labs_in(folds):
    """Return each lab's task and cases. The folds of a task share a name."""
    labs = defaultdict(list)
    for replays, tasks in folds:
        groups = defaultdict(list)
        for replay in once_a_patient(replays):
            for site in (f"site {replay.sample.site}", "each fold as one lab"):
                groups[replay.sample.task, site].append(with_sample(replay, site=site))
        for (task, site), cases in groups.items():
            if len(cases) > LEAST_PATIENTS and len({case.sample.term for case in cases}) > 1:
                labs[f"{task}, {site}"].append((tasks[task], cases))
    return dict(sorted(labs.items()))


def split(cases, rng):
    drawn = [cases[index] for index in rng.permutation(len(cases))]
    cut = round(VALIDATED_SHARE * len(cases))
    return drawn[:cut], drawn[cut:]


def shuffled(cases, rng):
    terms = rng.permutation([case.sample.term for case in cases]).tolist()
    return split([with_sample(case, term=term) for case, term in zip(cases, terms, strict=True)], rng)


def resampled(cases, rng):
    """The lab stands for all its future patients. In a split, a lucky first part leaves the errors to the rest."""
    return [with_sample(cases[index]) for index in rng.choice(len(cases), len(cases))], cases


def validated(task, cases, draw, rng):
    """Count the answer on some patients and, after a pass, the verdicts on the rest."""
    first, later = draw(cases, rng)
    decision = decide(task, first, USUAL_ERROR_RATE)
    counts = Counter([decision.answer.value])
    if decision.answer is Answer.PASSED:
        rest = [outcome_of(case, decision.task) for case in later]
        supported = [outcome for outcome in rest if outcome.status is Status.SUPPORTED]
        wrong = sum(each.is_wrong for each in supported)
        is_broken = wrong > USUAL_ERROR_RATE * len(supported)
        counts.update(rest=len(rest), supported=len(supported), wrong=wrong, passes_over_the_rate=int(is_broken))
    return counts


if __name__ == "__main__":
    folds = held_out(samples_in(sys.argv[1]), "site")
    for name in folds[0][1]:
        own = [outcome_of(r, tasks[name]) for fold, tasks in folds for r in fold if r.sample.task == name]
        area = auc([each.truth for each in own], [each.probabilities for each in own])
        print(f"{name}, not validated: AUC {area:.3f}, {dict(Counter(each.status.value for each in own))}")
    rng = np.random.default_rng(0)
    for draw in (split, shuffled, resampled):
        for name, labs in labs_in(folds).items():
            counts = sum((validated(*labs[turn % len(labs)], draw, rng) for turn in range(SPLITS)), Counter())
            patients = [len(cases) for _, cases in labs]
            print(f"{name}, {draw.__name__}, {patients} patients: {dict(counts)}")
