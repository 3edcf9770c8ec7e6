"""When to stop looking."""

from collections.abc import Sequence

from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.verdict.rules import Verdict


def should_stop(effort: Effort, verdicts: Sequence[Verdict], *, is_outlined: bool = True) -> bool:
    """Say whether to stop with tissue still unseen, given the verdicts so far.

    By default a term must be settled twice in a row, and its first focus followed to its edge.
    """
    if effort is not Effort.NORMAL:
        return effort is Effort.QUICK
    if verdicts[-1].status is Status.UNFAMILIAR:
        return True
    last_two = verdicts[-2:]
    is_confirmed = len(last_two) == 2 and all(each.is_settled and each.term == last_two[0].term for each in last_two)
    return is_confirmed and is_outlined
