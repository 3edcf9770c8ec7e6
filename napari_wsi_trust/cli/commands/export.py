"""Write a saved result in another format, or several as the report of one case."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.api import export
from napari_wsi_trust.export.formats import FORMATS


def add_arguments(command: ArgumentParser) -> None:
    """Add the results, the format and its options."""
    add = command.add_argument
    add("results", type=Path, nargs="+", metavar="RESULT", help="a .trust.h5 file, or a slide for your own work alone")
    add("--format", choices=FORMATS, required=True)
    add("--out", type=Path, required=True, metavar="FILE")
    add("--uncropped", action="store_true", help="for an image added to QuPath with --no-crop")
    add("--classifier", type=Path, metavar="DIR", help="measure each slide with it, and add the areas")
    add("--case", default="", metavar="NAME", help="the report's title")
    add("--author", default="", metavar="NAME", help="whose report it is")
    add("--overwrite", action="store_true", help="replace FILE even if it holds something else")


def run(options: Namespace) -> int:
    """Write the file."""
    export(
        options.results,
        options.out,
        format=options.format,
        uncropped=options.uncropped,
        classifier=options.classifier,
        case=options.case,
        author=options.author,
        overwrite=options.overwrite,
    )
    return 0
