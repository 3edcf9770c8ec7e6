"""What labs found when they validated a model. It is kept in the user's data folder, apart from the model."""

import json
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, Field, model_validator

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import data_folder, write_text
from napari_wsi_trust.model.bound import bound_in_words
from napari_wsi_trust.model.config import FORMAT_VERSION
from napari_wsi_trust.model.task import Calibration, Limits, Supervision
from napari_wsi_trust.slide.identity import digest_of
from napari_wsi_trust.stored import Stored
from napari_wsi_trust.wording import canonical, either

VALIDATION_FILE = "validation.json"
#: The term, in a validation's sheet, of any diagnosis that the task does not have. Every verdict on one is wrong.
OTHER_TERM = "(other)"
NAME_DIGITS = 24


class Answer(StrEnum):
    """How a validation ended."""

    PASSED = "passed"
    FAILED = "failed"
    #: It neither grants nor withdraws anything.
    TOO_FEW = "more patients needed"


class Validation(Stored):
    """One task of one model, tried on one lab's patients. It holds no name of a patient or file."""

    model: str
    model_digest: str
    task: str
    site: str
    inputs: Supervision
    made: AwareDatetime
    answer: Answer
    #: Why it did not pass.
    reason: str = ""
    patients: int = Field(ge=0)
    #: An estimate, where they were too few.
    more_patients: int = Field(default=0, ge=0)
    #: The lab's own, which take the place of the model's if it passed.
    calibration: Calibration
    limits: Limits

    def __str__(self) -> str:
        head = f"{self.task}, {self.inputs} from {self.site}"
        tried = f"on {self.patients} patients, {self.made:%Y-%m-%d}"
        if self.answer is Answer.TOO_FEW:
            return f"{head}: about {self.more_patients} more patients are needed (tried {tried}). {self.reason}"
        if self.answer is Answer.FAILED:
            return f"{head}: failed {tried}. {self.reason}"
        return f"{head}: passed {tried}. {promise_of(self.calibration)}"

    @model_validator(mode="after")
    def _a_pass_has_a_threshold(self) -> Self:
        if self.answer is Answer.PASSED and self.calibration.least_confidence is None:
            raise ValueError("a validation that passed needs a threshold")
        return self


class _File(Stored):
    #: That of a model's settings, whose limits and calibration it holds.
    format_version: int = FORMAT_VERSION
    validations: tuple[Validation, ...]


def promise_of(calibration: Calibration) -> str:
    """Say what `supported` means under this calibration."""
    never = f" Never supported: {either(calibration.unbacked_terms)}." if calibration.unbacked_terms else ""
    return f"Supported verdicts are {bound_in_words(calibration.error_rate)}.{never}"


def write_validations(validations: Iterable[Validation], path: Path) -> None:
    """Write a file that `read_validations` reads, here or on a colleague's machine."""
    write_text(path, _File(validations=tuple(validations)).model_dump_json(indent=2) + "\n")


def read_validations(path: Path) -> tuple[Validation, ...]:
    """Return the validations in a file."""
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise TrustError(f"The validation {path} was made by a newer napari-wsi-trust; upgrade to use it.")
        return _File.model_validate(content).validations
    except (ValueError, KeyError, TypeError) as error:
        raise TrustError(
            f"{path} is damaged or is not a validation; restore it, or remove it and validate again."
        ) from error


def keep(validation: Validation) -> bool:
    """Put a pass or a failure in force in place of an earlier one, and say whether that was done."""
    path = _path(validation.model_digest, validation.task, validation.site, validation.inputs)
    if validation.answer is Answer.TOO_FEW or (path.exists() and read_validations(path)[0].made > validation.made):
        return False
    write_validations([validation], path)
    return True


def kept(model_digest: str, task: str, site: str, inputs: Supervision) -> Validation | None:
    """Return the validation that is in force, passed or failed."""
    path = _path(model_digest, task, site, inputs)
    return read_validations(path)[0] if path.exists() else None


def kept_at(site: str) -> list[Validation]:
    """Return all that are in force at a lab, oldest first."""
    found = [read_validations(path)[0] for path in _folder(site).glob("*.json")]
    return sorted(found, key=lambda validation: validation.made)


def _folder(site: str) -> Path:
    return data_folder() / "validations" / digest_of(canonical(site))[:NAME_DIGITS]


def _path(model_digest: str, task: str, site: str, inputs: Supervision) -> Path:
    return _folder(site) / f"{digest_of(model_digest, task, inputs.value)[:NAME_DIGITS]}.json"
