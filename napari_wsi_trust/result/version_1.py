"""Bringing a result of format version 1, whose reasons had no codes, up to date."""

from typing import Any

CODE_BY_PHRASE = {
    "The colours are not": "other_stain",
    "This does not look like": "unfamiliar_tissue",
    "The tissue looks unusual": "unusual_tissue",
    "The organ was guessed": "organ_guessed",
    "The model is not confident": "not_confident",
    "The magnifications disagree": "magnifications_disagree",
    "At least one focus": "suspicious_focus",
    "Not all tissue": "not_all_examined",
    "Some tissue was left out": "tissue_left_out",
    "The call rests on": "small_focus",
    "blurred": "blurred",
    "The image has less detail": "too_coarse",
    "is damaged": "damaged",
    "another tool's feature files": "other_features",
    "was stopped": "stopped",
}
# What is left says that the task was not validated. Such a verdict did not pass today's tests, so it is not clear.
OTHER_CODE = "experimental_task"


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """Return the stored fields with a code for each reason."""
    return content | {"reason_codes": [_code_of(reason) for reason in content["reasons"]]}


def _code_of(reason: str) -> str:
    return next((code for phrase, code in CODE_BY_PHRASE.items() if phrase in reason), OTHER_CODE)
