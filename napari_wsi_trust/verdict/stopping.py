"""When to stop looking."""

from collections.abc import Sequence

from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.result.types import Status


def should_stop(effort: Effort, verdicts: Sequence[tuple[str, Status]]) -> bool:
    """Say whether to stop with tissue still unseen, given each prediction's term and status so far."""
    if effort is not Effort.NORMAL:
        return effort is Effort.QUICK
    status = verdicts[-1][1]
    is_confirmed = status is Status.SUPPORTED and len(verdicts) > 1 and verdicts[-2] == verdicts[-1]
    return is_confirmed or status is Status.UNFAMILIAR
