"""Write a feature for every tile of tissue, in TRIDENT's layout, which STAMP and CLAM cannot read."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.api.arguments import inputs_in
from napari_wsi_trust.api.slides import EMBED_ENCODER, EMBED_TILE_MPP
from napari_wsi_trust.cli.options import add_machine_options, add_mpp_option


def add_arguments(command: ArgumentParser) -> None:
    """Add the inputs, the tiles' scale and the encoder."""
    add = command.add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="a slide, an image or a folder of them")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--tile-mpp", type=scale, default=EMBED_TILE_MPP, metavar="X", help="µm/px of a tile (default: %(default)s)")
    add("--encoder", default=EMBED_ENCODER, metavar="E", help="a preset, a timm name or a folder")
    add_mpp_option(command)
    add_machine_options(command)


def run(options: Namespace) -> int:
    """Embed each input, and return 1 if any failed."""
    from napari_wsi_trust.batch.embedding import embed_many

    batch = embed_many(
        inputs_in(options.inputs, features=False),
        options.out.absolute(),
        encoder=options.encoder,
        tile_mpp=options.tile_mpp,
        mpp=options.mpp,
        device=options.device,
        printing="words",
        scheduler=options.scheduler,
    )
    return batch.exit_status


def scale(text: str) -> float:
    """Read a number with a decimal point or comma."""
    return float(text.replace(",", "."))
