"""Which of a task's terms state an absence."""

import re
from collections.abc import Sequence

from napari_wsi_trust.wording import canonical

USUAL_NEGATIVES = re.compile(r"(benign|normal)([ _].*)?|negative|non?[ _-]?tumou?r\.?")


def is_negative(term: str, named: Sequence[str]) -> bool:
    """The usual negative terms stay negative, so naming another never weakens the rules for a benign verdict."""
    return bool(USUAL_NEGATIVES.fullmatch(term)) or term in map(canonical, named)
