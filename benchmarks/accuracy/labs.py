"""What a model supports at labs that it has not seen, before and after validation on part of their patients.

    python benchmarks/accuracy/labs.py COHORT

Sites are held out in five folds. A lab is a held-out site with over 55 patients and two terms or, since few sites
have both, all of a fold's sites together. Each is split at random 200 times, and 200 more with shuffled labels.
"""

import sys
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from tcga_folds import in_parallel, outcomes_of, replays_of, samples_in, splits, task_of, trained_on

from napari_wsi_trust.evaluation.decision import decide
from napari_wsi_trust.model.task import USUAL_ERROR_RATE
from napari_wsi_trust.model.validations import Answer
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.cross_validation import one_a_patient
from napari_wsi_trust.training.calibration.outcomes import outcome_of
from napari_wsi_trust.training.calibration.ranking import auc

SPLITS = 200
VALIDATED_SHARE = 0.75
LEAST_PATIENTS = 55


def held_out(learnt, tested):
    return replays_of(trained_on(learnt), tested)


def labs_in(folds):
    labs = defaultdict(list)
    for number, replays in enumerate(folds, 1):
        chosen = set(one_a_patient([replay.sample for replay in replays], seed=0))
        for replay in (replay for replay in replays if replay.sample in chosen):
            for site in (f"site {replay.sample.site}", f"fold {number} as one lab"):
                labs[f"{replay.sample.task}, {site}"].append(replace(replay, sample=replace(replay.sample, site=site)))
    return {
        name: cases
        for name, cases in sorted(labs.items())
        if len(cases) > LEAST_PATIENTS and len({case.sample.term for case in cases}) > 1
    }


def validated(cases, is_shuffled):
    """Count the answers, and after each pass the verdicts on the rest of the patients."""
    rng = np.random.default_rng(0)
    counts = Counter()
    for _ in range(SPLITS):
        drawn = [cases[index] for index in rng.permutation(len(cases))]
        if is_shuffled:
            pairs = zip(drawn, cases, strict=True)
            drawn = [replace(case, sample=replace(case.sample, term=other.sample.term)) for case, other in pairs]
        cut = round(VALIDATED_SHARE * len(cases))
        decision = decide(task_of(cases[0]), drawn[:cut], USUAL_ERROR_RATE)
        counts[decision.answer.value] += 1
        if decision.answer is Answer.PASSED:
            rest = [outcome_of(case, decision.task) for case in drawn[cut:]]
            supported = [outcome for outcome in rest if outcome.status is Status.SUPPORTED]
            counts.update(rest=len(rest), supported=len(supported), wrong=sum(each.is_wrong for each in supported))
    return counts


def show(folds):
    outcomes = [outcome for replays in folds for outcome in outcomes_of(replays)]
    for name in sorted({outcome.sample.task for outcome in outcomes}):
        own = [outcome for outcome in outcomes if outcome.sample.task == name]
        area = auc([each.truth for each in own], [each.probabilities for each in own])
        print(f"{name}, not validated: AUC {area:.3f}, {dict(Counter(each.status.value for each in own))}", flush=True)
    labs = labs_in(folds)
    jobs = {(name, is_shuffled): (cases, is_shuffled) for is_shuffled in (False, True) for name, cases in labs.items()}
    for (name, is_shuffled), counts in zip(jobs, in_parallel(validated, list(jobs.values())), strict=True):
        print(f"{name}, {len(labs[name])} patients{', shuffled' * is_shuffled}: {dict(counts)}")


if __name__ == "__main__":
    show(in_parallel(held_out, splits(samples_in(sys.argv[1]), "site")))
