"""The options that describe a cohort sheet, and how to train on it."""

import argparse
from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_wsi_trust.cli.options import at_least, error_rate

if TYPE_CHECKING:
    from napari_wsi_trust.training.cohort.cohort import Cohort
    from napari_wsi_trust.training.recipe import Choices


def _column(text: str) -> tuple[str, str]:
    column, _, heading = text.partition("=")
    if not heading:
        raise argparse.ArgumentTypeError("give COLUMN=HEADING, such as term=label")
    return column.strip().lower(), heading


def add_cohort_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("cohort", type=Path, metavar="COHORT", help="a CSV or xlsx sheet with slide, task and term")
    add = command.add_argument_group("the sheet").add_argument
    add("--column", type=_column, action="append", default=[], metavar="COLUMN=HEADING", help="such as term=label")
    add("--slides", type=Path, metavar="DIR", help="where the files are (default: beside the sheet)")
    add("--task", help="for rows that name none")
    add("--skip-incomplete", action="store_true", help="leave out rows with no file or no term")
    add = command.add_argument_group("training").add_argument
    add("--encoder", metavar="E", help="a preset, a timm name or a folder (default: dinov2-middle)")
    add("--ladder", help="µm/px, coarsest first (default: 4,1), or thumbnail")
    add("--finetune", metavar="N", type=lambda text: -1 if text == "all" else at_least(0)(text), default=0,
        help="also train the encoder's last N blocks, or all")  # fmt: skip
    add("--negative", action="append", default=[], metavar="TERM",
        help="a term that states an absence, besides benign, normal and negative")  # fmt: skip
    add("--background", action="append", default=[], nargs=2, metavar=("TASK", "SHEET"),
        help="tiles that prove none of the task's terms")  # fmt: skip
    add("--error-rate", type=error_rate, default=0.05, metavar="SHARE",
        help="of supported verdicts that may be wrong (default: 0.05; 0 never says supported)")  # fmt: skip
    add("--mosaics", type=at_least(4), metavar="N", help="for each task of tiles or regions (default: 60 to 600)")
    add("--steps", type=at_least(10), metavar="N", help="of fitting (default: 200 to 600)")
    add("--seed", type=at_least(0), default=0)


def cohort_and_choices(options: Namespace) -> tuple["Cohort", "Choices"]:
    from napari_wsi_trust.model.ladder import parse_ladder
    from napari_wsi_trust.training.cohort.cohort import Cohort
    from napari_wsi_trust.training.recipe import Choices

    backgrounds = [(task, Path(sheet)) for task, sheet in options.background]
    cohort = Cohort(
        options.cohort, dict(options.column), options.slides, options.task, options.skip_incomplete, backgrounds
    )
    same = {each.name: getattr(options, each.name) for each in fields(Choices) if each.name in options}
    ladder = None if options.ladder is None else parse_ladder(options.ladder)
    return cohort, replace(Choices(**same), ladder=ladder, negatives=tuple(options.negative))
