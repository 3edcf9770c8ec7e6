"""Training a model on a cohort, and measuring one."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from napari_wsi_trust.api.arguments import PathLike, model_folder
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import require_writable

if TYPE_CHECKING:
    from napari_wsi_trust.training.cohort.cohort import Cohort
    from napari_wsi_trust.training.options import TrainingOptions

# A saved model's figures may depend on these. All other options of training would be ignored.
OPTIONS_FOR_A_SAVED_MODEL = ("seed", "device", "scheduler")


class SheetKeywords(TypedDict, total=False):
    """How to read a cohort sheet.

    Attributes:
        task: For rows that name none.
        columns: The sheet's own heading by column, such as `{"term": "label"}`.
        slides: The folder that holds the files. The default is the sheet's.
        skip_incomplete: Leave out rows with no file or no term.
        one_slide_per_patient: State that files with no patient are each from a different one.
        backgrounds: Pairs of a task and a sheet of tiles that prove none of its terms.
    """

    task: str | None
    columns: Mapping[str, str]
    slides: PathLike | None
    skip_incomplete: bool
    one_slide_per_patient: bool
    backgrounds: Sequence[tuple[str, PathLike]]


class TrainingKeywords(SheetKeywords, total=False):
    """How to train on a sheet, besides how to read it.

    Attributes:
        negative: The term or terms that state an absence, or `"none"`.
        caveats: Pairs of a task and a sentence on what it will miss, for its card and every report.
        encoder: A preset, a timm name or a folder.
        ladder: µm per pixel of each magnification, coarsest first, or `"thumbnail"`.
        finetune: Also train this many of the encoder's last blocks, or `"all"`.
        error_rate: The share of `supported` verdicts that may be wrong. The default is 0.05.
        calibration_folds: How many times patients are held out. The default is 5.
        for_new_sites: Calibrate on held-out sites, for other labs to use.
        mosaics: How many to pave for each task of tiles or regions.
        steps: Of fitting.
        seed: Of all that is random.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
        scheduler: The address of a Dask scheduler, whose workers then embed the slides.
    """

    negative: str | Sequence[str]
    caveats: Sequence[tuple[str, str]]
    encoder: str | None
    ladder: str | Sequence[float] | None
    finetune: int | Literal["all"]
    error_rate: float
    calibration_folds: int
    for_new_sites: bool
    mosaics: int | None
    steps: int | None
    seed: int
    device: str
    scheduler: str | None


def train(cohort: PathLike, out: PathLike, **options: Unpack[TrainingKeywords]) -> Path:
    """Fit and calibrate a model, tell how it did on held-out cases, and return its folder.

    Args:
        cohort: A CSV or xlsx sheet with the columns `slide`, `task` and `term`.
        out: A new folder for the model and its card.
        **options: Those of `TrainingKeywords` and `SheetKeywords`.
    """
    from napari_wsi_trust.training.progress import say
    from napari_wsi_trust.training.train import train as train_model

    say(train_model(cohort_of(cohort, options), training_options(options), Path(out)))
    return Path(out)


def evaluate(
    cohort: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    folds: int | None = None,
    by: Literal["patient", "site"] = "patient",
    **options: Unpack[TrainingKeywords],
) -> dict[str, Any]:
    """Measure a saved model, or training itself, and return the figures that `metrics.json` holds.

    Args:
        cohort: A CSV or xlsx sheet with the columns `slide`, `task` and `term`.
        out: A folder for `report.html`, `metrics.json` and `cases.csv`.
        model: A model that has not seen these patients, or `"starter"`.
        folds: In place of `model`, cross-validate with this many folds.
        by: What a fold holds out.
        **options: Those of `SheetKeywords` and, with `folds`, of `TrainingKeywords`.
    """
    from napari_wsi_trust.evaluation.evaluate import cross_validate, evaluate_model

    sheet = cohort_of(cohort, options)
    chosen = training_options(options)
    if (model is None) == (folds is None) or (folds is not None and folds < 3):
        raise TrustError("Give either a model to evaluate, or three or more folds to cross-validate.")
    untrained = type(chosen)(**{name: getattr(chosen, name) for name in OPTIONS_FOR_A_SAVED_MODEL})
    if folds is None and (by != "patient" or chosen != untrained):
        raise TrustError("A saved model is evaluated as it is; use --by and the training options with --folds.")
    require_writable(Path(out))
    if folds is None:
        evaluation = evaluate_model(sheet, model_folder(model), chosen.device)
    else:
        evaluation = cross_validate(sheet, chosen, folds, by)
    return evaluation.write(Path(out), chosen.seed)


def cohort_of(sheet: PathLike, options: SheetKeywords) -> "Cohort":
    """Return a sheet with what the keywords say about it."""
    from napari_wsi_trust.training.cohort.cohort import Cohort

    slides = options.get("slides")
    return Cohort(
        Path(sheet),
        columns=dict(options.get("columns", {})),
        slides=None if slides is None else Path(slides),
        task=options.get("task"),
        skip_incomplete=options.get("skip_incomplete", False),
        backgrounds=[(task, Path(path)) for task, path in options.get("backgrounds", ())],
        one_slide_per_patient=options.get("one_slide_per_patient", False),
    )


def training_options(options: TrainingKeywords) -> "TrainingOptions":
    """Return the choices that the keywords make. Those that are not given keep their defaults."""
    from napari_wsi_trust.model.ladder import parse_ladder
    from napari_wsi_trust.training.options import ALL_BLOCKS, TrainingOptions

    if unknown := options.keys() - TrainingKeywords.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown)!r}; see TrainingKeywords and SheetKeywords.")
    if not 0 <= options.get("error_rate", 0) < 0.5:
        raise TrustError("The error rate is a share under a half, such as 0.05.")
    given: dict[str, Any] = dict(options)
    negative = options.get("negative", ())
    given["negatives"] = (negative,) if isinstance(negative, str) else tuple(negative)
    if (ladder := options.get("ladder")) is not None:
        given["ladder"] = parse_ladder(ladder if isinstance(ladder, str) else ",".join(map(str, ladder)))
    if options.get("finetune") == "all":
        given["finetune"] = ALL_BLOCKS
    return TrainingOptions(**{each.name: given[each.name] for each in fields(TrainingOptions) if each.name in given})
