"""What each `wsi-trust` command does. Imports are local: the viewer must not load torch, nor the others Qt."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from napari_wsi_trust.analysis.batch import failure, find_inputs, write_summary
from napari_wsi_trust.analysis.effort import Effort
from napari_wsi_trust.annotations.export import export
from napari_wsi_trust.annotations.qupath import write_geojson
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.files import SAMPLE_SLIDE, STARTER_MODEL, require_writable
from napari_wsi_trust.nn.config import read_config
from napari_wsi_trust.result.store import load_result
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.wording import percent

if TYPE_CHECKING:
    from napari_wsi_trust.analysis.pipeline import Analyzer


def run_analyze(options: Namespace) -> int:
    inputs = find_inputs(options.inputs)
    try:
        if options.task is not None:
            read_config(options.model).task_index(options.task)
        if options.out:
            require_writable(options.out)
        from napari_wsi_trust.analysis.pipeline import Analyzer

        analyzer = Analyzer(options.model, options.device)
    except (TrustError, OSError) as error:
        for path in inputs if options.json else []:
            print(json.dumps(failure(path, explain(error))))
        raise
    summaries = []
    for path in inputs:
        summaries.append(_analyze_one(analyzer, path, options))
        if options.json:
            print(json.dumps(summaries[-1]), flush=True)
    if options.out:
        write_summary(summaries, options.out / "summary.csv")
    return int(any(summary["status"] == "failed" for summary in summaries))


def _analyze_one(analyzer: "Analyzer", path: Path, options: Namespace) -> dict[str, Any]:
    try:
        if path.is_dir():
            raise TrustError(f"The folder {path} holds no slides or images; check the path.")
        effort = Effort.chosen(quick=options.quick, thorough=options.thorough)
        result = _analyze_with_bar(analyzer, path, options.task, options.mpp, effort)
        saved = {"result": export(result, options.out)[0].name} if options.out else {}
    except Exception as error:  # One bad input must not cost the others.
        if sys.flags.dev_mode:
            raise
        print(explain(error), file=sys.stderr)
        return failure(path, explain(error))
    if not options.json:
        print(_in_words(result), flush=True)
    return result.summary() | saved


def _analyze_with_bar(analyzer: "Analyzer", path: Path, task: str | None, mpp: float | None, effort: Effort) -> Result:
    with tqdm(unit="field", leave=False, disable=None) as bar:

        def show(update: Update) -> None:
            if update.total != bar.total:
                bar.reset(update.total)
            bar.set_description(update.stage, refresh=False)
            bar.update(update.done - bar.n)

        return analyzer.analyze(path, task, mpp, effort, show)


def _in_words(result: Result) -> str:
    return "\n".join(
        [
            f"{result.slide.path.name}: {result.headline} ({result.status})",
            *(f"  - {reason}" for reason in result.reasons),
            f"  {result.task}: "
            + ", ".join(f"{term} {percent(share)}" for term, share in result.probabilities.items()),
            f"  uncertainty {result.uncertainty:.2f}, conflict {result.conflict:.2f}",
            f"  {result.seconds:.1f} s on {result.device}",
        ]
    )


def run_export(options: Namespace) -> int:
    if options.out.suffix.lower() not in (".geojson", ".json"):
        raise TrustError(f"{options.out.name} is no name for GeoJSON; end it in .geojson.")
    write_geojson(load_result(options.result), options.out, uncropped=options.uncropped)
    return 0


def run_train(options: Namespace) -> int:
    from napari_wsi_trust.nn.ladder import Ladder
    from napari_wsi_trust.training.train import train

    train(
        options.cohort,
        options.out,
        ladder=Ladder(options.ladder),
        negatives=options.negative,
        backgrounds=[(task, Path(sheet)) for task, sheet in options.background],
        mosaics=options.mosaics,
        seed=options.seed,
        device=options.device,
    )
    print(f"Saved the model and its card in {options.out}")
    return 0


def _has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _open_window(path: Path | None, *, analyze: bool) -> int:
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise TrustError(
            'The viewer needs Qt; install the extra with `pip install ".[pyqt6]"` in the checkout.'
        ) from error
    from napari_wsi_trust.viewer.app import run

    run(path, analyze=analyze)
    return 0


def run_view(options: Namespace) -> int:
    if not _has_display():
        raise TrustError("There is no display to open a window on; use `wsi-trust analyze` instead.")
    return _open_window(options.slide, analyze=False)


def run_demo(options: Namespace) -> int:
    if _has_display():
        return _open_window(SAMPLE_SLIDE, analyze=True)
    from napari_wsi_trust.analysis.pipeline import Analyzer
    from napari_wsi_trust.annotations.picture import write_picture

    result = _analyze_with_bar(Analyzer(STARTER_MODEL), SAMPLE_SLIDE, None, None, Effort.NORMAL)
    print(_in_words(result))
    print("The sample is skin with a benign naevus, which is none of the starter model's organs.")
    result_path, geojson_path = export(result, options.out)
    write_picture(result, geojson_path.with_suffix(".png"))
    print(f"Wrote {result_path}, {geojson_path} and {geojson_path.with_suffix('.png')}")
    return 0


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "analyze": run_analyze,
    "demo": run_demo,
    "export": run_export,
    "train": run_train,
    "view": run_view,
}
