"""Fit one task of a cohort of tiles with a frozen and with a fine-tuned encoder: AUC / accuracy on held-out patients.

python benchmarks/accuracy/finetune.py COHORT TASK BLOCKS
"""

import sys
import time
from pathlib import Path

from held_out import outcomes, scores

from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.folds import hold_out, make_folds
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.plan import untrained_config
from napari_wsi_trust.training.train import checked_samples
from napari_wsi_trust.training.trainer import Trainer

sheet, task, blocks = sys.argv[1:]
samples = [sample for sample in checked_samples(Cohort(Path(sheet)), TrainingOptions()) if sample.task == task]
rest, tested = hold_out(make_folds(samples, "patient", 6, seed=0), 0, "patient")
for tuned_blocks in (0, int(blocks)):
    choices, started = TrainingOptions(finetune=tuned_blocks, mosaics=150, steps=200), time.perf_counter()
    trainer = Trainer(samples, untrained_config(samples, choices), choices)
    model = trainer.fit(rest)
    trainer.finish()
    seconds, found = time.perf_counter() - started, list(outcomes(model, tested))
    truth = [each.truth for each in found]
    views = [scores(truth, view) for view in zip(*(each.view_probabilities for each in found), strict=True)]
    decoder = scores(truth, [each.probabilities for each in found])
    print(
        f"{tuned_blocks} blocks, {len(found)} tiles: each scale and fusion {views}, decoder {decoder}, {seconds:.0f} s"
    )
