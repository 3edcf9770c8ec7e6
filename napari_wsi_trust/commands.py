"""What each `wsi-trust` command does. Imports are local: the viewer must not load torch, nor the others Qt."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_wsi_trust.batch.analyzing import Request, in_words
from napari_wsi_trust.batch.inputs import find_inputs
from napari_wsi_trust.batch.progress import Report
from napari_wsi_trust.batch.run import run_jobs
from napari_wsi_trust.batch.summary import read_summary
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.formats import FORMATS, export, export_text
from napari_wsi_trust.files import SAMPLE_SLIDE, STARTER_MODEL, require_writable, write_text
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.model.ladder import parse_ladder
from napari_wsi_trust.result.review import review_by_fingerprint
from napari_wsi_trust.result.store import load_result
from napari_wsi_trust.verdict.stopping import Effort

if TYPE_CHECKING:
    from napari_wsi_trust.training.cohort.cohort import Cohort
    from napari_wsi_trust.training.recipe import Choices


def _inputs(options: Namespace, *, features: bool) -> list[Path]:
    """Absolute, since a worker has a working folder of its own."""
    return find_inputs([path.absolute() for path in options.inputs], features=features)


def _require_usable(out: Path) -> None:
    require_writable(out)
    read_summary(out)


def run_analyze(options: Namespace) -> int:
    inputs, out = _inputs(options, features=True), options.out and options.out.absolute()
    with Report(inputs, out, as_json=options.json, region=options.region) as report:
        if options.region and len(inputs) > 1:
            raise TrustError("A region belongs to one slide; give --region with one input at a time.")
        config = read_config(options.model)
        if options.out:
            _require_usable(options.out)
        request = Request(
            model=None if options.model == STARTER_MODEL else options.model.resolve(),
            task=None if options.task is None else config.tasks[config.task_index(options.task)].name,
            mpp=options.mpp,
            effort=Effort.chosen(quick=options.quick, thorough=options.thorough),
            site=options.site,
            region=options.region and options.region.absolute(),
            device=options.device,
        )
        with closing(run_jobs(request.jobs(inputs, out), options.scheduler, out)) as outcomes:
            report.add(outcomes)
    return report.exit_status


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
    from napari_wsi_trust.batch.embedding import embedding_rounds
    from napari_wsi_trust.encoder.backbone import resolve_encoder

    tile_mpps = parse_ladder(options.tile_mpp.replace(",", "."))
    if tile_mpps == "thumbnail":
        raise TrustError("--tile-mpp is a scale in µm per pixel, such as 0.5.")
    _require_usable(options.out)
    inputs, out, spec = _inputs(options, features=False), options.out.absolute(), resolve_encoder(options.encoder)
    with Report(inputs, out) as report:
        for jobs in embedding_rounds(inputs, out, spec, tile_mpps[0], options.mpp, options.device):
            with closing(run_jobs(jobs, options.scheduler, out)) as outcomes:
                report.add(outcomes)
    return report.exit_status


def _cohort_and_choices(options: Namespace) -> tuple["Cohort", "Choices"]:
    from napari_wsi_trust.training.cohort.cohort import Cohort
    from napari_wsi_trust.training.recipe import Choices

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
    from napari_wsi_trust.evaluation.evaluate import cross_validate, evaluate_model
    from napari_wsi_trust.training.recipe import Choices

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
    from napari_wsi_trust.export.picture import write_picture

    result = Request().analyze(SAMPLE_SLIDE)
    print(in_words(result))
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
