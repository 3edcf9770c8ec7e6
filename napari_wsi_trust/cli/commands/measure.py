"""Measure the area of each class that a classifier was taught."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.api.arguments import inputs_in
from napari_wsi_trust.cli.options import add_json_option, add_machine_options, add_mpp_option


def add_arguments(command: ArgumentParser) -> None:
    """Add the inputs and the options of a measurement."""
    command.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="a slide, image or folder")
    command.add_argument("--classifier", type=Path, required=True, metavar="DIR", help="from teach or the Teach dock")
    command.add_argument("--region", type=Path, metavar="FILE", help="measure only the areas of this annotation file")
    command.add_argument("--out", type=Path, metavar="DIR", help="write GeoJSON and summary.csv here")
    add_json_option(command)
    add_mpp_option(command)
    add_machine_options(command)


def run(options: Namespace) -> int:
    """Measure each input, and return 1 if any failed."""
    from napari_wsi_trust.batch.measuring import measure_many

    return measure_many(
        inputs_in(options.inputs, features=False),
        options.classifier.resolve(),
        options.out and options.out.absolute(),
        region=options.region and options.region.absolute(),
        mpp=options.mpp,
        device=options.device,
        printing=options.printing,
        scheduler=options.scheduler,
    ).exit_status
