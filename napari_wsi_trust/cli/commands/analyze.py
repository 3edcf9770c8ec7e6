"""Analyse slides without a window."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.api.arguments import analysis_request, inputs_in
from napari_wsi_trust.cli.options import add_json_option, add_machine_options, add_mpp_option


def add_arguments(command: ArgumentParser) -> None:
    """Add the inputs and the options of an analysis."""
    command.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="a slide, image, feature file or folder")
    command.add_argument("--task", help="such as colon (default: guess the most familiar)")
    command.add_argument("--model", metavar="DIR", help="a folder from train, or starter (default)")
    command.add_argument("--site", metavar="NAME", help="the lab that made the slides (default: yours)")
    command.add_argument("--region", type=Path, metavar="FILE", help="analyse only the areas of this annotation file")
    effort = command.add_mutually_exclusive_group()
    effort.add_argument("--quick", action="store_true", help="stop at the first verdict")
    effort.add_argument("--thorough", action="store_true", help="examine all tissue")
    command.add_argument("--out", type=Path, metavar="DIR", help="write results, GeoJSON and summary.csv here")
    add_json_option(command)
    add_mpp_option(command)
    add_machine_options(command)


def run(options: Namespace) -> int:
    """Analyse each input, and return 1 if any failed."""
    from napari_wsi_trust.batch.analyzing import analyze_many

    request = analysis_request(
        task=options.task,
        model=options.model,
        mpp=options.mpp,
        site=options.site,
        region=options.region,
        quick=options.quick,
        thorough=options.thorough,
        device=options.device,
    )
    inputs = inputs_in(options.inputs, features=True)
    out = options.out and options.out.absolute()
    return analyze_many(inputs, request, out, options.printing, options.scheduler).exit_status
