"""Analyse slides without a window."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from napari_wsi_trust.cli.options import add_machine_options, add_mpp_option, inputs_of, require_usable
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import STARTER_MODEL


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="a slide, image, feature file or folder")
    command.add_argument("--task", help="such as colon (default: guess the most familiar)")
    command.add_argument("--model", type=Path, default=STARTER_MODEL, metavar="DIR", help="default: the starter model")
    command.add_argument("--site", metavar="NAME", help="where the slides were made, as the cohort names sites")
    command.add_argument("--region", type=Path, metavar="FILE", help="analyse only the areas of this annotation file")
    effort = command.add_mutually_exclusive_group()
    effort.add_argument("--quick", action="store_true", help="stop at the first verdict")
    effort.add_argument("--thorough", action="store_true", help="examine all tissue")
    command.add_argument("--out", type=Path, metavar="DIR", help="write results, GeoJSON and summary.csv here")
    command.add_argument("--json", action="store_true", help="print one line of JSON for each input")
    add_mpp_option(command)
    add_machine_options(command)


def run(options: Namespace) -> int:
    from napari_wsi_trust.batch.analyzing import Analyses
    from napari_wsi_trust.batch.progress import Report
    from napari_wsi_trust.batch.run import run_jobs
    from napari_wsi_trust.lab import current_lab
    from napari_wsi_trust.model.config import read_config
    from napari_wsi_trust.result.request import AnalysisRequest, Effort

    inputs = inputs_of(options, features=True)
    out = options.out and options.out.absolute()
    with Report(inputs, out, as_json=options.json, region=options.region) as report:
        if options.region and len(inputs) > 1:
            raise TrustError("A region belongs to one slide; give --region with one input at a time.")
        config = read_config(options.model)
        if options.out:
            require_usable(options.out)
        request = AnalysisRequest(
            model=None if options.model == STARTER_MODEL else options.model.resolve(),
            task=None if options.task is None else config.tasks[config.task_index(options.task)].name,
            mpp=options.mpp,
            effort=Effort.chosen(quick=options.quick, thorough=options.thorough),
            site=options.site or current_lab(),
            region=options.region and options.region.absolute(),
            device=options.device,
        )
        with closing(run_jobs(Analyses(request).jobs(inputs, out), options.scheduler, out)) as outcomes:
            report.add(outcomes)
    return report.exit_status
