"""What each `wsi-trust` command does. Imports are local: the viewer must not load torch, nor the others Qt."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from napari_wsi_trust.analysis.batch import add_to_summary, failure, find_inputs, read_summary
from napari_wsi_trust.analysis.effort import Effort
from napari_wsi_trust.annotations.export import FORMATS, export, export_text
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.files import SAMPLE_SLIDE, STARTER_MODEL, require_writable, write_text
from napari_wsi_trust.nn.config import read_config
from napari_wsi_trust.nn.ladder import parse_ladder
from napari_wsi_trust.result.review import review_by_fingerprint
from napari_wsi_trust.result.store import load_result
from napari_wsi_trust.result.types import Result, Update
from napari_wsi_trust.slide.formats import find_slides
from napari_wsi_trust.wording import percent

if TYPE_CHECKING:
    from napari_wsi_trust.analysis.pipeline import Analyzer
    from napari_wsi_trust.training.cohort import Cohort
    from napari_wsi_trust.training.plan import Choices


def _analyzer(model: Path, device: str) -> "Analyzer":
    from napari_wsi_trust.analysis.pipeline import Analyzer
    from napari_wsi_trust.nn.model import load_model

    return Analyzer(load_model(model), device)


def _failed(path: Path, error: Exception) -> dict[str, Any]:
    """One bad input must not cost the others."""
    if sys.flags.dev_mode:
        raise error
    print(explain(error), file=sys.stderr)
    return failure(path, explain(error))


def run_analyze(options: Namespace) -> int:
    inputs = find_inputs(options.inputs)
    try:
        if options.region and len(inputs) > 1:
            raise TrustError("A region belongs to one slide; give --region with one input at a time.")
        if options.task is not None:
            read_config(options.model).task_index(options.task)
        if options.out:
            require_writable(options.out)
            read_summary(options.out)
        analyzer = _analyzer(options.model, options.device)
    except (TrustError, OSError) as error:
        for path in inputs if options.json else []:
            print(json.dumps(failure(path, explain(error))))
        raise
    summaries = []
    for path in inputs:
        summaries.append(_analyze_one(analyzer, path, options))
        if options.out:
            made_by = {"model": f"{analyzer.model.name} {analyzer.model.digest}", "region": options.region or ""}
            add_to_summary(summaries[-1] | made_by, options.out)
        if options.json:
            print(json.dumps(summaries[-1]), flush=True)
    return int(any(summary["status"] == "failed" for summary in summaries))


def _analyze_one(analyzer: "Analyzer", path: Path, options: Namespace) -> dict[str, Any]:
    try:
        if path.is_dir() and not find_slides(path):
            raise TrustError(f"The folder {path} holds no slides or images; check the path.")
        effort = Effort.chosen(quick=options.quick, thorough=options.thorough)
        result = _analyze_with_bar(analyzer, path, options.task, options.mpp, effort, options.site, options.region)
        saved = {"result": export(result, options.out)[0].name} if options.out else {}
    except Exception as error:
        return _failed(path, error)
    if not options.json:
        print(_in_words(result), flush=True)
    return result.summary() | saved


def _analyze_with_bar(
    analyzer: "Analyzer",
    path: Path,
    task: str | None,
    mpp: float | None,
    effort: Effort,
    site: str | None = None,
    region: Path | None = None,
) -> Result:
    with tqdm(unit="field", leave=False, disable=None) as bar:

        def show(update: Update) -> None:
            if update.total != bar.total:
                bar.reset(update.total)
            bar.set_description(update.stage, refresh=False)
            bar.update(update.done - bar.n)

        return analyzer.analyze(path, task, mpp, effort, site, show, region=region)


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
    out, chosen = options.out, FORMATS[options.format]
    if out.suffix.lower() not in (chosen.suffix, *chosen.other_suffixes):
        raise TrustError(f"{out.name} is no name for {chosen.label}; end it in {chosen.suffix}.")
    result = load_result(options.result)
    review = review_by_fingerprint(result.slide.fingerprint)
    text = export_text(result, review, options.format, uncropped=options.uncropped)
    if not options.overwrite and out.is_file() and out.read_bytes() not in (b"", text.encode()):
        raise TrustError(f"{out} already exists and holds something else; choose another name, or add --overwrite.")
    write_text(out, text)
    return 0


def run_embed(options: Namespace) -> int:
    from napari_wsi_trust.analysis.embed import embed_slide
    from napari_wsi_trust.nn.backbone import resolve_encoder
    from napari_wsi_trust.nn.encoder import Encoder

    tile_mpps = parse_ladder(options.tile_mpp.replace(",", "."))
    if tile_mpps == "thumbnail":
        raise TrustError("--tile-mpp is a scale in µm per pixel, such as 0.5.")
    require_writable(options.out)
    read_summary(options.out)
    encoder, summaries = Encoder(resolve_encoder(options.encoder), options.device), []
    for path in find_inputs(options.inputs, features=False):
        try:
            written = embed_slide(path, options.out, encoder, tile_mpps[0], options.mpp)
            print(written, flush=True)
            summaries.append(
                {"slide": path.name, "path": str(path.resolve()), "status": "done", "result": written.name}
            )
        except Exception as error:
            summaries.append(_failed(path, error))
        add_to_summary(summaries[-1], options.out)
    return int(any(summary["status"] == "failed" for summary in summaries))


def _cohort_and_choices(options: Namespace) -> tuple["Cohort", "Choices"]:
    from napari_wsi_trust.training.cohort import Cohort
    from napari_wsi_trust.training.plan import Choices

    backgrounds = [(task, Path(sheet)) for task, sheet in options.background]
    cohort = Cohort(
        options.cohort, dict(options.column), options.slides, options.task, options.skip_incomplete, backgrounds
    )
    same = {each.name: getattr(options, each.name) for each in fields(Choices) if each.name in options}
    ladder = None if options.ladder is None else parse_ladder(options.ladder)
    return cohort, replace(Choices(**same), ladder=ladder, negatives=tuple(options.negative))


def run_train(options: Namespace) -> int:
    from napari_wsi_trust.training.train import train

    print(train(*_cohort_and_choices(options), options.out))
    print(f"Saved the model and its card in {options.out}")
    return 0


def run_evaluate(options: Namespace) -> int:
    from napari_wsi_trust.training.evaluate import cross_validate, evaluate_model
    from napari_wsi_trust.training.plan import Choices

    cohort, choices = _cohort_and_choices(options)
    if options.model and (options.by != "patient" or choices != Choices(seed=options.seed, device=options.device)):
        raise TrustError("A saved model is evaluated as it is; use --by and the training options with --folds.")
    require_writable(options.out)
    if options.model:
        evaluation = evaluate_model(cohort, options.model, options.device)
    else:
        evaluation = cross_validate(cohort, choices, options.folds, options.by)
    for name, task in evaluation.write(options.out, options.seed)["tasks"].items():
        scores = (
            f"{key} {task['metrics'][key]['value']:.3f}"
            for key in ("auc", "accuracy")
            if task["metrics"][key]["value"] is not None
        )
        supported = (
            f"{task['statuses']['supported']} of {task['cases']} supported, {task['supported_wrong']} of them wrong"
        )
        print(f"{name}: {', '.join([*scores, supported])}")
    for reason in evaluation.not_tested:
        print(f"Not tested: {reason}", file=sys.stderr)
    print(f"Wrote report.html, metrics.json and cases.csv in {options.out}")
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
    from napari_wsi_trust.annotations.picture import write_picture

    result = _analyze_with_bar(_analyzer(STARTER_MODEL, "auto"), SAMPLE_SLIDE, None, None, Effort.NORMAL)
    print(_in_words(result))
    print("The sample is skin with a benign naevus, which is none of the starter model's organs.")
    result_path, geojson_path = export(result, options.out)
    write_picture(result, geojson_path.with_suffix(".png"))
    print(f"Wrote {result_path}, {geojson_path} and {geojson_path.with_suffix('.png')}")
    return 0


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "analyze": run_analyze,
    "demo": run_demo,
    "embed": run_embed,
    "evaluate": run_evaluate,
    "export": run_export,
    "train": run_train,
    "view": run_view,
}
