"""Try the program on a sample slide."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_wsi_trust.cli.window import has_display, require_qt
from napari_wsi_trust.files import SAMPLE_SLIDE


def add_arguments(command: ArgumentParser) -> None:
    """Declare the command's options."""
    command.add_argument(
        "sample", nargs="?", choices=["colon"], help="download a piece of a real colon carcinoma (5 MB) and analyse it"
    )
    command.add_argument(
        "--out",
        type=Path,
        default=Path("wsi-trust-demo"),
        metavar="DIR",
        help="where the exports go when there is no display",
    )


def run(options: Namespace) -> int:
    """Show the sample in a window or, with no display, print its verdict and write its exports."""
    is_colon = options.sample == "colon"
    slide = _colon_sample() if is_colon else SAMPLE_SLIDE
    if has_display():
        require_qt()
        from napari_wsi_trust.viewer import app, samples

        app.run(slide, samples.analyze_colon_sample if is_colon else samples.show_skin_sample)
    else:
        _analyze(slide, options.sample, options.out)
    return 0


def _colon_sample() -> Path:
    from tqdm import tqdm

    from napari_wsi_trust.colon_sample import CREDIT, fetch_colon_sample

    with tqdm(desc="Downloading the colon sample", unit="tile", leave=False, disable=None) as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        slide = fetch_colon_sample(report)
    print(CREDIT, file=sys.stderr)  # Standard error takes letters that the console lacks.
    return slide


def _analyze(slide: Path, task: str | None, out: Path) -> None:
    from napari_wsi_trust.batch.analyzing import analyze_one, in_words
    from napari_wsi_trust.batch.results import ResultsFolder
    from napari_wsi_trust.export.picture import write_picture
    from napari_wsi_trust.result.request import AnalysisRequest

    result = analyze_one(slide, AnalysisRequest(task=task))
    print(in_words(result))
    if slide == SAMPLE_SLIDE:
        print("The sample is skin with a benign naevus, which is none of the starter model's organs.")
    result_path, geojson_path = ResultsFolder(out).save(result)
    write_picture(result, geojson_path.with_suffix(".png"))
    print(f"Wrote {result_path}, {geojson_path} and {geojson_path.with_suffix('.png')}")
