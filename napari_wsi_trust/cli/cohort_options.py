"""The options that describe a cohort sheet, and how to train on it."""

import argparse
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_wsi_trust.api.models import TrainingKeywords, cohort_of, training_options
from napari_wsi_trust.cli.options import at_least, error_rate

if TYPE_CHECKING:
    from napari_wsi_trust.training.cohort.cohort import Cohort
    from napari_wsi_trust.training.options import TrainingOptions


def add_sheet_options(command: ArgumentParser) -> None:
    """Add the sheet, and the options of `SheetKeywords`."""
    command.add_argument("cohort", type=Path, metavar="COHORT", help="a CSV or xlsx sheet with slide, task and term")
    add = command.add_argument_group("the sheet").add_argument
    add("--column", type=_column, action="append", default=[], metavar="COLUMN=HEADING", help="such as term=label")
    add("--slides", type=Path, metavar="DIR", help="where the files are (default: beside the sheet)")
    add("--task", help="for rows that name none")
    add("--skip-incomplete", action="store_true", help="leave out rows with no file or no term")
    add("--one-slide-per-patient", action="store_true", help="files with no patient are each from a different one")


def add_cohort_options(command: ArgumentParser) -> None:
    """Add the sheet's options, and those of training."""
    add_sheet_options(command)
    add = command.add_argument_group("training").add_argument
    add("--encoder", metavar="E", help="a preset, a timm name or a folder (default: dinov2-middle)")
    add("--ladder", help="µm/px, coarsest first (default: 4,1), or thumbnail")
    add("--finetune", metavar="N", type=_blocks, help="also train the encoder's last N blocks, or all")
    add("--negative", action="append", metavar="TERM", help="a term that states an absence, or none if there is none")
    add(
        "--background",
        dest="backgrounds",
        action="append",
        nargs=2,
        metavar=("TASK", "SHEET"),
        help="tiles that prove none of the task's terms",
    )
    add(
        "--error-rate",
        type=error_rate,
        metavar="SHARE",
        help="of supported verdicts that may be wrong (default: 0.05; 0 never says supported)",
    )
    add("--mosaics", type=at_least(4), metavar="N", help="for each task of tiles or regions (default: 60 to 600)")
    add("--steps", type=at_least(10), metavar="N", help="of fitting (default: 200 to 600)")
    add("--seed", type=at_least(0), default=0)


def keywords_of(options: Namespace) -> Any:
    """Return the options that were given, as the keywords of the Python API."""
    given = {name: getattr(options, name, None) for name in TrainingKeywords.__annotations__}
    return {name: value for name, value in given.items() if value not in (None, [])} | {"columns": dict(options.column)}


def cohort_and_choices(options: Namespace) -> tuple["Cohort", "TrainingOptions"]:
    """Return what the options say of the sheet and of training."""
    keywords = keywords_of(options)
    return cohort_of(options.cohort, keywords), training_options(keywords)


def _column(text: str) -> tuple[str, str]:
    column, _, heading = text.partition("=")
    if not heading:
        raise argparse.ArgumentTypeError("give COLUMN=HEADING, such as term=label")
    return column.strip().lower(), heading


def _blocks(text: str) -> int | str:
    return text if text == "all" else at_least(0)(text)
