"""The `wsi-trust` command line. It only parses: each command's work is imported when it runs."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from napari_wsi_trust.errors import explain
from napari_wsi_trust.files import STARTER_MODEL


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"give a whole number of at least {least}")
        return int(text)

    return whole_number


def _error_rate(text: str) -> float:
    rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= rate < 0.5:
        raise argparse.ArgumentTypeError("give a share under a half, such as 0.05 or 5%")
    return rate


def _column(text: str) -> tuple[str, str]:
    column, _, heading = text.partition("=")
    if not heading:
        raise argparse.ArgumentTypeError("give COLUMN=HEADING, such as term=label")
    return column.strip().lower(), heading


def _address(text: str) -> str:
    if not text.strip():  # As from an unset variable, for which Dask would look for a cluster of its own.
        raise argparse.ArgumentTypeError("give the scheduler's address, such as tcp://HOST:8786")
    return text.strip()


def _add_cohort_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("cohort", type=Path, metavar="COHORT", help="a CSV or xlsx sheet with slide, task and term")
    add = command.add_argument_group("the sheet").add_argument
    add("--column", type=_column, action="append", default=[], metavar="COLUMN=HEADING", help="such as term=label")
    add("--slides", type=Path, metavar="DIR", help="where the files are (default: beside the sheet)")
    add("--task", help="for rows that name none")
    add("--skip-incomplete", action="store_true", help="leave out rows with no file or no term")
    add = command.add_argument_group("training").add_argument
    add("--encoder", metavar="E", help="a preset, a timm name or a folder (default: dinov2-middle)")
    add("--ladder", help="µm/px, coarsest first (default: 4,1), or thumbnail")
    add("--finetune", metavar="N", type=lambda text: -1 if text == "all" else _at_least(0)(text), default=0,
        help="also train the encoder's last N blocks, or all")  # fmt: skip
    add("--negative", action="append", default=[], metavar="TERM",
        help="a term that states an absence, besides benign, normal and negative")  # fmt: skip
    add("--background", action="append", default=[], nargs=2, metavar=("TASK", "SHEET"),
        help="tiles that prove none of the task's terms")  # fmt: skip
    add("--error-rate", type=_error_rate, default=0.05, metavar="SHARE",
        help="of supported verdicts that may be wrong (default: 0.05; 0 never says supported)")  # fmt: skip
    add("--mosaics", type=_at_least(4), metavar="N", help="for each task of tiles or regions (default: 60 to 600)")
    add("--steps", type=_at_least(10), metavar="N", help="of fitting (default: 200 to 600)")
    add("--seed", type=_at_least(0), default=0)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="wsi-trust", description="Analyse whole-slide images. For research use only.")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="open the sample slide and analyse it")
    demo.add_argument(
        "--out",
        type=Path,
        default=Path("wsi-trust-demo"),
        metavar="DIR",
        help="where the exports go when there is no display",
    )

    view = commands.add_parser("view", help="open napari with the Analyze dock")
    view.add_argument("slide", type=Path, nargs="?", metavar="SLIDE", help="a slide, an image or a result file")

    analyze = commands.add_parser("analyze", help="analyse slides without a window")
    analyze.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="a slide, image, feature file or folder")
    analyze.add_argument("--task", help="such as colon (default: guess the most familiar)")
    analyze.add_argument("--model", type=Path, default=STARTER_MODEL, metavar="DIR", help="default: the starter model")
    analyze.add_argument("--site", metavar="NAME", help="where the slides were made, as the cohort names sites")
    analyze.add_argument("--region", type=Path, metavar="FILE", help="analyse only the areas of this annotation file")
    effort = analyze.add_mutually_exclusive_group()
    effort.add_argument("--quick", action="store_true", help="stop at the first verdict")
    effort.add_argument("--thorough", action="store_true", help="examine all tissue")
    analyze.add_argument("--out", type=Path, metavar="DIR", help="write results, GeoJSON and summary.csv here")
    analyze.add_argument("--json", action="store_true", help="print one line of JSON for each input")

    export = commands.add_parser("export", help="write a saved result in another format")
    export.add_argument("result", type=Path, metavar="RESULT", help="a .trust.h5 file")
    export.add_argument("--format", choices=["qupath", "asap", "imagescope", "report"], required=True)
    export.add_argument("--out", type=Path, required=True, metavar="FILE")
    export.add_argument("--uncropped", action="store_true", help="for an image added to QuPath with --no-crop")
    export.add_argument("--overwrite", action="store_true", help="replace FILE even if it holds something else")

    embed = commands.add_parser("embed", help="write a feature for every tile of tissue")
    embed.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="a slide, an image or a folder of them")
    embed.add_argument("--out", type=Path, required=True, metavar="DIR")
    embed.add_argument("--tile-mpp", default="0.5", metavar="X", help="µm per pixel of a tile (default: %(default)s)")
    embed.add_argument("--encoder", default="dinov2", metavar="E", help="a preset, a timm name or a folder")

    train = commands.add_parser("train", help="fit and calibrate a model on a cohort")
    train.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new folder")
    train.add_argument("--calibration-folds", type=_at_least(2), default=5, metavar="N", help="default: %(default)s")
    train.add_argument(
        "--for-new-sites", action="store_true", help="calibrate on held-out sites, for other labs to use"
    )
    _add_cohort_options(train)

    evaluate = commands.add_parser("evaluate", help="measure a model, or training itself, on a cohort")
    what = evaluate.add_mutually_exclusive_group(required=True)
    what.add_argument("--model", type=Path, metavar="DIR", help="a model that has not seen these patients")
    what.add_argument("--folds", type=_at_least(3), metavar="N", help="cross-validate, with the options of train")
    evaluate.add_argument("--by", choices=["patient", "site"], default="patient", help="what a fold holds out")
    evaluate.add_argument("--out", type=Path, required=True, metavar="DIR")
    _add_cohort_options(evaluate)

    for command in (analyze, embed):
        command.add_argument("--mpp", type=float, help="µm per pixel, in place of what the files state")
    for command in (analyze, embed, train, evaluate):
        command.add_argument("--device", default="auto", help="auto (default), cpu, cuda or mps")
        command.add_argument("--scheduler", type=_address, metavar="ADDRESS", help="use this Dask scheduler's workers")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        from napari_wsi_trust.commands import COMMANDS

        return COMMANDS[options.command](options)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(explain(error), file=sys.stderr)
        return 1
