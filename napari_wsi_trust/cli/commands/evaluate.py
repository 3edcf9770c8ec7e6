"""Measure a model, or training itself, on a cohort."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust import api
from napari_wsi_trust.cli.cohort_options import add_cohort_options, keywords_of
from napari_wsi_trust.cli.options import add_machine_options, at_least


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's options."""
    what = command.add_mutually_exclusive_group(required=True)
    what.add_argument("--model", metavar="DIR", help="a model that has not seen these patients, or starter")
    what.add_argument("--folds", type=at_least(3), metavar="N", help="cross-validate, with the options of train")
    command.add_argument("--by", choices=["patient", "site"], default="patient", help="what a fold holds out")
    command.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_cohort_options(command)
    add_machine_options(command)


def run(options: Namespace) -> int:
    """Print each task's main figures, and whether `supported` can be believed."""
    named = {"model": options.model, "folds": options.folds, "by": options.by}
    figures = api.evaluate(options.cohort, options.out, **named, **keywords_of(options))
    for name, task in figures["tasks"].items():
        values = {key: task["metrics"][key]["value"] for key in ("auc", "accuracy")}
        scores = [f"{key} {value:.3f}" for key, value in values.items() if value is not None]
        supported = f"{task['statuses']['supported']} of {task['cases']} supported"
        print(f"{name}: {', '.join([*scores, supported])}, {task['supported_wrong']} of them wrong")
        print(f"  Can supported be believed? {task['can_be_believed']}")
    for reason in figures["not_tested"]:
        print(f"Not tested: {reason}", file=sys.stderr)
    print(f"Wrote report.html, metrics.json and cases.csv in {options.out}")
    return 0
