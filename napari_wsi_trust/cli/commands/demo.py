"""Open the sample slide and analyse it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.cli.window import has_display, open_window
from napari_wsi_trust.files import SAMPLE_SLIDE


def add_arguments(command: ArgumentParser) -> None:
    command.add_argument(
        "--out",
        type=Path,
        default=Path("wsi-trust-demo"),
        metavar="DIR",
        help="where the exports go when there is no display",
    )


def run(options: Namespace) -> int:
    from napari_wsi_trust.batch.analyzing import analyze_one, in_words
    from napari_wsi_trust.export.formats import export
    from napari_wsi_trust.result.request import AnalysisRequest

    if has_display():
        return open_window(SAMPLE_SLIDE, analyze=True)
    from napari_wsi_trust.export.picture import write_picture

    result = analyze_one(SAMPLE_SLIDE, AnalysisRequest())
    print(in_words(result))
    print("The sample is skin with a benign naevus, which is none of the starter model's organs.")
    result_path, geojson_path = export(result, options.out)
    write_picture(result, geojson_path.with_suffix(".png"))
    print(f"Wrote {result_path}, {geojson_path} and {geojson_path.with_suffix('.png')}")
    return 0
