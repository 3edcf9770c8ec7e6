"""Write a saved result in another format."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import write_text


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument("result", type=Path, metavar="RESULT", help="a .trust.h5 file")
    command.add_argument("--format", choices=["qupath", "asap", "imagescope", "report"], required=True)
    command.add_argument("--out", type=Path, required=True, metavar="FILE")
    command.add_argument("--uncropped", action="store_true", help="for an image added to QuPath with --no-crop")
    command.add_argument("--overwrite", action="store_true", help="replace FILE even if it holds something else")


def run(options: Namespace) -> int:
    from napari_wsi_trust.export.formats import FORMATS, export_text
    from napari_wsi_trust.result.review import review_by_fingerprint
    from napari_wsi_trust.result.store import load_result

    out = options.out
    chosen = FORMATS[options.format]
    if out.suffix.lower() not in (chosen.suffix, *chosen.other_suffixes):
        raise TrustError(f"{out.name} is no name for {chosen.label}; end it in {chosen.suffix}.")
    result = load_result(options.result)
    review = review_by_fingerprint(result.slide.fingerprint)
    text = export_text(result, review, options.format, uncropped=options.uncropped)
    if not options.overwrite and out.is_file() and out.read_bytes() not in (b"", text.encode()):
        raise TrustError(f"{out} already exists and holds something else; choose another name, or add --overwrite.")
    write_text(out, text)
    return 0
