"""What the verdicts on a case's slides come to."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_wsi_trust.result.maps import NOT_EXAMINED, Rgb, verdict_look
from napari_wsi_trust.result.types import Result, Status

CLEAR = "clear"
NOT_ANALYSED = "not analysed"


@dataclass(frozen=True)
class Conclusion:
    """A case's conclusion, which is its most serious slide's."""

    headline: str
    #: The place of that slide among the case's.
    slide_index: int
    #: The few words and the colour of that slide's verdict.
    words: str
    colour: Rgb


def is_finding(result: Result) -> bool:
    """Return whether the verdict names a finding. An unfamiliar one names nothing."""
    return result.status is not Status.UNFAMILIAR and result.term not in result.negative_terms


def is_negative(result: Result) -> bool:
    """Return whether the verdict states an absence."""
    return result.status is not Status.UNFAMILIAR and result.term in result.negative_terms


def standing(result: Result) -> str:
    """Return the status in one word, which is `clear` for a verdict with no doubt but that it is not validated."""
    return CLEAR if result.is_clear else result.status.value


def seriousness(result: Result | None) -> tuple[int, int, float]:
    """Return a key that sorts the most serious slide last. None is a slide without a verdict.

    The surest finding comes last, and the surest negative first. What has no diagnosis lies between the two kinds.
    """
    if result is None or result.status is Status.UNFAMILIAR:
        return 1, int(result is None), 0
    sureness = (Status.REVIEW, CLEAR, Status.SUPPORTED).index(standing(result))
    return (2, sureness, result.confidence) if is_finding(result) else (0, -sureness, -result.confidence)


def conclude_case(results: Sequence[Result | None]) -> Conclusion:
    """Return the conclusion for a case with these slides. It is negative only if every slide is."""
    order = sorted(range(len(results)), key=lambda index: seriousness(results[index]), reverse=True)
    worst = results[order[0]]
    if worst is None:
        headline = f"No conclusion: {sum(each is None for each in results)} of {len(results)} not analysed"
        return Conclusion(headline, order[0], NOT_ANALYSED.capitalize(), NOT_EXAMINED)
    # Slides of two organs, or with two findings, each have something to say.
    alike = (each for index in order if (each := results[index]) and seriousness(each)[0] == seriousness(worst)[0])
    headlines: dict[object, str] = {}
    for each in alike:
        headlines.setdefault(each.status is Status.UNFAMILIAR or (each.task, each.term), each.headline)
    return Conclusion("; ".join(headlines.values()), order[0], *verdict_look(worst))
