"""Validating a model at a lab."""

from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from napari_wsi_trust.api.arguments import PathLike, model_folder
from napari_wsi_trust.api.models import SheetKeywords, cohort_of, training_options
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import require_writable

if TYPE_CHECKING:
    from napari_wsi_trust.model.validations import Validation


def validate(
    cohort: PathLike,
    out: PathLike,
    *,
    model: PathLike,
    site: str | None = None,
    error_rate: float = 0.05,
    skip_learnt: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    **options: Unpack[SheetKeywords],
) -> list["Validation"]:
    """Try a model on a lab's signed-out slides, and put the answers in force for this user.

    Args:
        cohort: A CSV or xlsx sheet with the columns `slide`, `task`, `term` and `patient`.
        out: A folder for `report.html`, `cases.csv` and `validation.json`.
        model: A model's folder, which is not changed, or `"starter"`.
        site: The lab to validate. The default is each that the sheet names, and your own for rows that name none.
        error_rate: The share of `supported` verdicts that may be wrong.
        skip_learnt: Leave out patients that the model learnt from, in place of refusing them.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
        scheduler: The address of a Dask scheduler, whose workers then embed the slides.
        **options: Those of `SheetKeywords`.

    Returns:
        One for each task and lab. Its `answer` is `passed`, `failed` or `more patients needed`, and then
        `more_patients` says about how many. `str` gives it in words.
    """
    from napari_wsi_trust.evaluation.validate import validate as validate_model

    if unknown := options.keys() - SheetKeywords.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown)!r}; see SheetKeywords.")
    if not error_rate:
        raise TrustError("No number of patients can show an error rate of 0; give a share such as 0.05.")
    chosen = training_options({"error_rate": error_rate, "device": device, "scheduler": scheduler})
    folder = model_folder(model)
    if Path(out).resolve().is_relative_to(folder):
        raise TrustError("A validation leaves the model's folder as it is; give --out another folder.")
    require_writable(Path(out))
    return validate_model(cohort_of(cohort, options), folder, Path(out), chosen, site=site, skip_learnt=skip_learnt)
