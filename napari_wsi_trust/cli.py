"""The `wsi-trust` command line. It only parses: each command's work is imported when it runs."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from napari_wsi_trust.errors import explain
from napari_wsi_trust.files import STARTER_MODEL


def _scales(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(part) for part in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError("give scales in µm/px with commas between, such as 4,1") from None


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
    analyze.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="a slide, an image or a folder of them")
    analyze.add_argument("--task", help="such as colon (default: guess the most familiar)")
    analyze.add_argument("--model", type=Path, default=STARTER_MODEL, metavar="DIR", help="default: the starter model")
    analyze.add_argument("--mpp", type=float, help="µm per pixel, in place of what the files state")
    effort = analyze.add_mutually_exclusive_group()
    effort.add_argument("--quick", action="store_true", help="stop at the first verdict")
    effort.add_argument("--thorough", action="store_true", help="examine all tissue")
    analyze.add_argument("--out", type=Path, metavar="DIR", help="write results, GeoJSON and summary.csv here")
    analyze.add_argument("--json", action="store_true", help="print one line of JSON for each input")

    export = commands.add_parser("export", help="write a saved result in another format")
    export.add_argument("result", type=Path, metavar="RESULT", help="a .trust.h5 file")
    export.add_argument("--format", choices=["qupath"], required=True)
    export.add_argument("--out", type=Path, required=True, metavar="FILE")
    export.add_argument("--uncropped", action="store_true", help="for an image added to QuPath with --no-crop")

    train = commands.add_parser("train", help="fit a model to labelled image tiles")
    train.add_argument("cohort", type=Path, metavar="COHORT", help="a CSV or xlsx sheet with slide, task and term")
    train.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new folder")
    train.add_argument("--ladder", type=_scales, default="4,1", help="µm/px, coarsest first (default: %(default)s)")
    train.add_argument(
        "--negative",
        action="append",
        default=[],
        metavar="TERM",
        help="a term that states an absence, besides benign, normal and negative",
    )
    train.add_argument(
        "--background",
        action="append",
        default=[],
        nargs=2,
        metavar=("TASK", "SHEET"),
        help="tiles that prove none of the task's terms",
    )
    train.add_argument("--mosaics", type=int, default=600, metavar="N", help="for each task (default: %(default)s)")
    train.add_argument("--seed", type=int, default=0)

    for command in (analyze, train):
        command.add_argument("--device", default="auto", help="auto (default), cpu, cuda or mps")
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
