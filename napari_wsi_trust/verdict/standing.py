"""Where a task stands at a lab today: by its training, by the lab's own validation, and by the watch."""

import functools
from dataclasses import dataclass
from pathlib import Path

from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.model.digest import model_digest
from napari_wsi_trust.model.task import Supervision, Task
from napari_wsi_trust.model.validations import Answer, Validation, keep, kept, kept_at, promise_of, read_validations
from napari_wsi_trust.verdict.watch import watch

LAPSED = "It has lapsed, since that disproves its rate; validate it again."


@dataclass(frozen=True)
class Standing:
    """A task as the rules must see it at one lab, for one kind of input."""

    task: Task
    #: For the result and its report.
    words: str


def standing(task: Task, digest: str, site: str, inputs: Supervision) -> Standing:
    """Apply the lab's validation of the model with this digest, and withdraw what has failed or lapsed."""
    validation = kept(digest, task.name, site, inputs)
    subject = f"The {task.name} task"
    where = f"for {inputs} from {site}"
    basis = "by its training"
    if validation:
        basis = f"on {validation.patients} patients, {validation.made:%Y-%m-%d}"
        if validation.answer is not Answer.PASSED:
            return Standing(_withdrawn(task), f"{subject} is not validated {where}: it failed {basis}.")
        task = task.model_copy(update={"calibration": validation.calibration, "limits": validation.limits})
    if not task.is_validated_for(site, inputs):
        return Standing(task, f"{subject} is not validated {where}.")
    seen = watch(digest, task.name, site, validation.made if validation else None)
    if seen.disproves(task.calibration.error_rate):
        return Standing(_withdrawn(task), f"{subject} was validated {where}, {basis}. {seen} {LAPSED}")
    words = f"{subject} is validated {where}, {basis}. {promise_of(task.calibration)}"
    return Standing(task, f"{words} {seen}" if seen.checked else words)


def standings(model_folder: Path, site: str) -> list[Standing]:
    """Return each task's standing for slides and, where there is anything to say, for tiles."""
    digest = model_digest(model_folder)
    return [
        standing(task, digest, site, inputs)
        for task in _tasks(model_folder, digest)
        for inputs in reversed(Supervision)
        if inputs is Supervision.SLIDES or task.is_validated_for(site, inputs) or kept(digest, task.name, site, inputs)
    ]


def stamp(model_folder: Path, site: str) -> str:
    """Return a text that changes whenever a verdict of this model at this lab could, and no oftener."""
    return repr([(each.task.calibration, each.task.limits) for each in standings(model_folder, site)])


def validations_in_words(site: str) -> list[str]:
    """Return a line on each validation at a lab, with what the watch has seen since."""
    return [f"Model {each.model} ({each.model_digest}), {each} {_watched(each)}".strip() for each in kept_at(site)]


def add_validations(path: Path) -> list[str]:
    """Put a colleague's validations in force, and return a line on each."""
    lines = []
    for validation in read_validations(path):
        is_kept = keep(validation)
        lines.append(f"{'Added' if is_kept else 'Not added, as it decides nothing or is not the latest'}: {validation}")
        if is_kept and validation.site != current_lab():
            lines.append(f"Your lab is {current_lab()}. If you work at {validation.site}, give your lab that name.")
    return lines


def _watched(validation: Validation) -> str:
    if validation.answer is not Answer.PASSED:
        return ""
    seen = watch(validation.model_digest, validation.task, validation.site, validation.made)
    return f"{seen} {LAPSED}" if seen.disproves(validation.calibration.error_rate) else str(seen)


def _withdrawn(task: Task) -> Task:
    return task.calibrated(sites=(), holds_at_new_sites=False)


@functools.lru_cache(maxsize=8)
def _tasks(model_folder: Path, _digest: str) -> tuple[Task, ...]:
    return read_config(model_folder).tasks
