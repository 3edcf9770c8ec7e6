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

from tcga_folds import held_out, replays_of, samples_in

from napari_wsi_trust.evaluation.metrics import trust_metrics
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.training.calibration.outcomes import outcome_of
from napari_wsi_trust.training.calibration.ranking import auc

UNSEEN_SUBTYPE = "chromophobe renal cell carcinoma"


def is_supported(analyzer, tasks, samples):
    """Say of each slide whether any task supports a term for it."""
    by_task = []
    for task in (task for task in tasks.values() if task.calibration.sites):
        replays = replays_of(analyzer, [replace(sample, task=task.name) for sample in samples])
        by_task.append([each.predictions[-1].verdict(task, task.calibration.sites[0]).status for each in replays])
    return [any(statuses[index] is Status.SUPPORTED for statuses in by_task) for index in range(len(samples))]


def show(title, samples, foreign):
    folds = held_out(samples, "patient")
    print(f"\n{title}")
    outcomes = [outcome_of(replay, tasks[replay.sample.task]) for replays, tasks in folds for replay in replays]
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
    for group, slides in foreign.items():
        hits = [hit for replays, tasks in folds for hit in is_supported(replays[0].analyzer, tasks, slides)]
        print(f"  {group}: {sum(hits)} of {len(hits)} analyses supported under some task ({sum(hits) / len(hits):.1%})")


if __name__ == "__main__":
    samples = samples_in(sys.argv[1])
    sheet = Path(sys.argv[2]).resolve()
    others = defaultdict(list)
    for row in csv.DictReader(sheet.read_text(encoding="utf-8").splitlines()):
        others[row["cohort"]].append(replace(samples[0], path=sheet.parent / row["slide"]))
    kidney = [sample for sample in samples if sample.task == "kidney"]
    show("Four tasks", samples, others)
    show("Kidney alone", kidney, {"lung": [sample for sample in samples if sample.task == "lung"]} | others)
    subtype = {UNSEEN_SUBTYPE: [sample for sample in kidney if sample.term == UNSEEN_SUBTYPE]}
    show("Two renal subtypes", [sample for sample in kidney if sample.term != UNSEEN_SUBTYPE], subtype)
