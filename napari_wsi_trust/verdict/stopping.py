"""When to stop looking."""

from collections.abc import Sequence
from enum import StrEnum

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.types import Status


class Effort(StrEnum):
    NORMAL = "normal"
    QUICK = "quick"
    THOROUGH = "thorough"

    @staticmethod
    def chosen(*, quick: bool, thorough: bool) -> "Effort":
        if quick and thorough:
            raise TrustError("An analysis cannot be both quick and thorough; choose one.")
        return Effort.QUICK if quick else Effort.THOROUGH if thorough else Effort.NORMAL

    def is_spent(self, looks: Sequence[tuple[str, Status]]) -> bool:
        """Whether to stop with tissue still unseen, given each look's term and status so far."""
        if self is not Effort.NORMAL:
            return self is Effort.QUICK
        status = looks[-1][1]
        is_confirmed = status is Status.SUPPORTED and len(looks) > 1 and looks[-2] == looks[-1]
        return is_confirmed or status is Status.UNFAMILIAR
