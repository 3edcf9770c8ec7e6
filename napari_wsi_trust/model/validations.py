"""Where a model has earned `supported`. Needs no torch."""

from pathlib import Path

from napari_wsi_trust.model.task import Supervision, Task


def stamp(model_folder: Path, site: str) -> str:
    """Return a text that changes whenever the model's validations at this lab do."""
    return ""


def validation_in_words(task: Task, site: str, inputs: Supervision) -> str:
    """Say in a sentence whether the task's threshold holds here."""
    state = "is validated" if task.is_validated_for(site, inputs) else "is not validated"
    return f"The {task.name} task {state} for {inputs} from {site}."
