"""The model card that training writes."""

import re
from collections.abc import Sequence

from napari_wsi_trust.nn.config import ModelConfig
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.training.cohort import Tile


def model_card(
    config: ModelConfig,
    fitted: Sequence[Tile],
    held_out: Sequence[Tile],
    right: Sequence[Sequence[tuple[int, int]]],
    seed: int,
) -> str:
    rows = []
    for task, counts in zip(config.tasks, right, strict=True):
        for term, (hits, fields) in zip(task.terms, counts, strict=True):
            images = [sum((t.task, t.term) == (task.name, term) for t in side) for side in (fitted, held_out)]
            shown = _as_text(term) + " (negative)" * (term in task.negatives)
            rows.append(f"| {_as_text(task.name)} | {shown} | {images[0]} | {images[1]} | {hits} of {fields} |")
    return "\n".join(
        [
            "# Model card",
            "",
            "For research use only. No task is calibrated, so no verdict is `supported`.",
            "",
            "## Training",
            "",
            f"- Encoder, frozen: `{config.encoder.hub_id}` at revision `{config.encoder.revision}`",
            f"- Magnifications: {', '.join(map(magnification_label, config.ladder))}",
            f"- Seed: {seed}",
            "",
            "| Task | Term | Images fitted | Images held out | Held-out fields named rightly |",
            "|---|---|---|---|---|",
            *rows,
            "",
            "The last column is the decoder on single fields of mosaics, paved from held-out patients of the same",
            "sources. Fields share images, so they are not independent. Expect less from other labs and on slides.",
            "",
        ]
    )


def _as_text(name: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&!])", r"\\\1", name)
