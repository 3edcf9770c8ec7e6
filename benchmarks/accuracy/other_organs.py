"""How often a task's own slides are `supported`, and those of other organs, with patients held out in five folds.

    python benchmarks/accuracy/other_organs.py COHORT OTHER_ORGANS

COHORT has the TCGA tasks, and OTHER_ORGANS the columns slide and cohort. Slides of other organs are analysed as if
they were from a lab at which the task is validated, so that only familiarity and confidence can keep them out.
"""

import csv
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from tcga_folds import in_parallel, outcomes_of, replays_of, samples_in, splits, task_of, trained_on

from napari_wsi_trust.evaluation.metrics import trust_metrics
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.ranking import auc

UNSEEN_SUBTYPE = "chromophobe renal cell carcinoma"


def tried(learnt, tested, foreign):
    """Return the outcomes of the tested slides, and whether any task supports each foreign one, by group."""
    analyzer = trained_on(learnt)
    is_supported = defaultdict(list)
    for group, samples in foreign.items():
        by_task = []
        for task in analyzer.model.config.tasks:
            site = next(iter(task.calibration.sites), "")
            replays = replays_of(analyzer, [replace(sample, task=task.name) for sample in samples])
            by_task.append([each.predictions[-1].verdict(task_of(each), site).status for each in replays])
        is_supported[group] = [Status.SUPPORTED in statuses for statuses in zip(*by_task, strict=True)]
    return outcomes_of(replays_of(analyzer, tested)), is_supported


def show(title, folds):
    print(f"\n{title}")
    outcomes = [outcome for own, _ in folds for outcome in own]
    tasks = sorted({outcome.sample.task for outcome in outcomes})
    for name in [*tasks, "all"]:
        own = [outcome for outcome in outcomes if name in (outcome.sample.task, "all")]
        figures = trust_metrics(own)
        area = "" if name == "all" else f"AUC {auc([o.truth for o in own], [o.probabilities for o in own]):.3f}, "
        print(
            f"  {name}: {len(own)} slides, {area}accuracy {1 - sum(o.is_wrong for o in own) / len(own):.3f}, "
            f"{figures['statuses']}, {figures['supported_wrong']} supported wrongly, "
            f"calibration error {figures['calibration_error']:.3f}"
        )
    print("  supported as:", dict(Counter(o.term for o in outcomes if o.status is Status.SUPPORTED)))
    for group in folds[0][1]:
        hits = [hit for _, is_supported in folds for hit in is_supported[group]]
        print(f"  {group}: {sum(hits)} of {len(hits)} analyses supported under some task ({sum(hits) / len(hits):.1%})")


if __name__ == "__main__":
    samples = samples_in(sys.argv[1])
    sheet = Path(sys.argv[2]).resolve()
    others = defaultdict(list)
    for row in csv.DictReader(sheet.read_text(encoding="utf-8").splitlines()):
        others[row["cohort"]].append(replace(samples[0], path=sheet.parent / row["slide"]))
    kidney = [sample for sample in samples if sample.task == "kidney"]
    by_organ = {organ: [sample for sample in samples if sample.task == organ] for organ in ("lung", "breast")}
    subtype = {UNSEEN_SUBTYPE: [sample for sample in kidney if sample.term == UNSEEN_SUBTYPE]}
    two_subtypes = [sample for sample in kidney if sample.term != UNSEEN_SUBTYPE]
    jobs = {
        "Four tasks": [(*split, others) for split in splits(samples, "patient")],
        "Kidney alone": [(*split, by_organ | others) for split in splits(kidney, "patient")],
        "Two renal subtypes, one fold": [(*splits(two_subtypes, "patient")[0], subtype)],
    }
    answers = iter(in_parallel(tried, [job for own in jobs.values() for job in own]))
    for title, own in jobs.items():
        show(title, [next(answers) for _ in own])
