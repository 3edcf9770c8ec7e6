"""Bringing the settings of a model of format version 1 up to date. Its weights need no change."""

from typing import Any

# The decoder of a task with a negative term, learnt from slides, was taught on this many tiles.
DECODED_TILES = 32


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """Return config.json's content as format version 2 has it."""
    return content | {"format_version": 2, "tasks": [_upgraded_task(task) for task in content["tasks"]]}


def _upgraded_task(stored: dict[str, Any]) -> dict[str, Any]:
    task = dict(stored)
    from_slides = task.pop("learnt_from_slides", False)
    supervision = "slides" if from_slides else "tiles"
    limits = {name: limit for name, limit in task.get("limits", {}).items() if name not in ("focus", "most_fields")}
    calibration = dict(task.get("calibration", {}), inputs=supervision)
    calibration.pop("least_confidence_at_new_site", None)
    # With a negative term, or from tiles, the threshold was set under rules for foci and likeness that have changed.
    if from_slides and not task["negatives"]:
        calibration["sites"] = task.get("sites", ())
    return task | {
        "supervision": supervision,
        "decoded_tiles": DECODED_TILES if from_slides and task["negatives"] else None,
        "is_experimental": not from_slides,
        "limits": limits,
        "calibration": calibration,
    }
