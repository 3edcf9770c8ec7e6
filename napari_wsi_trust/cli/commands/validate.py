"""Earn `supported` at your lab, on signed-out slides."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust import api
from napari_wsi_trust.cli.cohort_options import add_sheet_options, keywords_of
from napari_wsi_trust.cli.options import add_machine_options, error_rate


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's options."""
    add = command.add_argument
    add("--model", required=True, metavar="DIR", help="a model's folder, or starter")
    add("--out", type=Path, required=True, metavar="DIR", help="for the report")
    add("--site", metavar="NAME", help="the lab to validate (default: the sheet's sites, or else your lab)")
    add(
        "--error-rate", type=error_rate, metavar="SHARE", help="of supported verdicts that may be wrong (default: 0.05)"
    )
    add("--skip-learnt", action="store_true", help="leave out patients that the model learnt from")
    add_sheet_options(command)
    add_machine_options(command)


def run(options: Namespace) -> int:
    """Print each task's answer. A failure is an answer too, so the exit status is 0."""
    named = {"model": options.model, "site": options.site, "skip_learnt": options.skip_learnt}
    for validation in api.validate(options.cohort, options.out, **named, **keywords_of(options)):
        print(validation)
    print(f"Wrote report.html, cases.csv and validation.json in {options.out}")
    return 0
