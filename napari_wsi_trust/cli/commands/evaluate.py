"""Measure a model, or training itself, on a cohort."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.cli.cohort_options import add_cohort_options, cohort_and_choices
from napari_wsi_trust.cli.options import add_machine_options, at_least
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import require_writable


def add_arguments(command: ArgumentParser) -> None:
    what = command.add_mutually_exclusive_group(required=True)
    what.add_argument("--model", type=Path, metavar="DIR", help="a model that has not seen these patients")
    what.add_argument("--folds", type=at_least(3), metavar="N", help="cross-validate, with the options of train")
    command.add_argument("--by", choices=["patient", "site"], default="patient", help="what a fold holds out")
    command.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_cohort_options(command)
    add_machine_options(command)


def run(options: Namespace) -> int:
    from napari_wsi_trust.evaluation.evaluate import cross_validate, evaluate_model
    from napari_wsi_trust.training.options import TrainingOptions

    cohort, choices = cohort_and_choices(options)
    if options.model and (
        options.by != "patient" or choices != TrainingOptions(seed=options.seed, device=options.device)
    ):
        raise TrustError("A saved model is evaluated as it is; use --by and the training options with --folds.")
    require_writable(options.out)
    if options.model:
        evaluation = evaluate_model(cohort, options.model, options.device)
    else:
        evaluation = cross_validate(cohort, choices, options.folds, options.by)
    for name, task in evaluation.write(options.out, options.seed)["tasks"].items():
        scores = (
            f"{key} {task['metrics'][key]['value']:.3f}"
            for key in ("auc", "accuracy")
            if task["metrics"][key]["value"] is not None
        )
        supported = (
            f"{task['statuses']['supported']} of {task['cases']} supported, {task['supported_wrong']} of them wrong"
        )
        print(f"{name}: {', '.join([*scores, supported])}")
    for reason in evaluation.not_tested:
        print(f"Not tested: {reason}", file=sys.stderr)
    print(f"Wrote report.html, metrics.json and cases.csv in {options.out}")
    return 0
