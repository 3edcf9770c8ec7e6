"""Write a feature for every tile of tissue."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from napari_wsi_trust.cli.options import add_machine_options, add_mpp_option, inputs_of, require_usable
from napari_wsi_trust.errors import TrustError


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="a slide, an image or a folder of them")
    command.add_argument("--out", type=Path, required=True, metavar="DIR")
    command.add_argument("--tile-mpp", default="0.5", metavar="X", help="µm per pixel of a tile (default: %(default)s)")
    command.add_argument("--encoder", default="dinov2", metavar="E", help="a preset, a timm name or a folder")
    add_mpp_option(command)
    add_machine_options(command)


def run(options: Namespace) -> int:
    from napari_wsi_trust.batch.embedding import embedding_rounds
    from napari_wsi_trust.batch.progress import Report
    from napari_wsi_trust.batch.run import run_jobs
    from napari_wsi_trust.encoder.backbone import resolve_encoder
    from napari_wsi_trust.model.ladder import parse_ladder

    tile_mpps = parse_ladder(options.tile_mpp.replace(",", "."))
    if tile_mpps == "thumbnail":
        raise TrustError("--tile-mpp is a scale in µm per pixel, such as 0.5.")
    require_usable(options.out)
    inputs = inputs_of(options, features=False)
    out = options.out.absolute()
    spec = resolve_encoder(options.encoder)
    with Report(inputs, out) as report:
        for jobs in embedding_rounds(inputs, out, spec, tile_mpps[0], options.mpp, options.device):
            with closing(run_jobs(jobs, options.scheduler, out)) as outcomes:
                report.add(outcomes)
    return report.exit_status
