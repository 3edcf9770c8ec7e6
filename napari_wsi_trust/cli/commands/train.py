"""Fit and calibrate a model on a cohort."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.cli.cohort_options import add_cohort_options, cohort_and_choices
from napari_wsi_trust.cli.options import add_machine_options, at_least


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new folder")
    command.add_argument("--calibration-folds", type=at_least(2), default=5, metavar="N", help="default: %(default)s")
    command.add_argument(
        "--for-new-sites", action="store_true", help="calibrate on held-out sites, for other labs to use"
    )
    command.add_argument(
        "--caveat",
        dest="caveats",
        action="append",
        default=[],
        nargs=2,
        metavar=("TASK", "SENTENCE"),
        help="what a task will miss, for its card and every report",
    )
    add_cohort_options(command)
    add_machine_options(command)


def run(options: Namespace) -> int:
    from napari_wsi_trust.training.train import train

    print(train(*cohort_and_choices(options), options.out))
    print(f"Saved the model and its card in {options.out}")
    return 0
