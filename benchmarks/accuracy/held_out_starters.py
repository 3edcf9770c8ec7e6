"""Train the starter once without each fold of its patients, so that every real slide has a model that never saw it.

python benchmarks/accuracy/held_out_starters.py SHEET OUT [options of `wsi-trust train`]

Each model is fitted and calibrated as `train` does it, on the other folds alone. OUT gets a folder for each, and
held-out.json, which names each patient's folder.
"""

import json
import sys
from pathlib import Path

from napari_wsi_trust.cli import _parser
from napari_wsi_trust.cli.cohort_options import cohort_and_choices
from napari_wsi_trust.model.folder import save_model
from napari_wsi_trust.training.calibration.cross_validation import fit_and_calibrate
from napari_wsi_trust.training.card import model_card
from napari_wsi_trust.training.cohort.folds import hold_out, make_folds
from napari_wsi_trust.training.plan import untrained_config
from napari_wsi_trust.training.train import checked_samples
from napari_wsi_trust.training.trainer import Trainer

sheet, out, *passed_on = sys.argv[1:]
cohort, options = cohort_and_choices(_parser().parse_args(["train", sheet, "--out", out, *passed_on]))
samples = checked_samples(cohort, options)
folds = make_folds(samples, "patient", options.calibration_folds, options.seed)
trainer = Trainer(samples, untrained_config(samples, options), options)
folder_of = {}
for index in range(len(folds)):
    rest, tested = hold_out(folds, index, "patient")
    calibrated = fit_and_calibrate(trainer, rest)
    training = [sample for part in rest for sample in part]
    save_model(Path(out, f"fold-{index}"), calibrated.model, model_card(calibrated, training, options))
    folder_of |= {sample.patient: f"fold-{index}" for sample in tested}
Path(out, "held-out.json").write_text(json.dumps(folder_of), encoding="utf-8")
