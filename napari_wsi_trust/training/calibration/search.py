"""The search for a threshold, by fixed-sequence testing. docs/developers/calibration.md says why its bound holds."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from napari_wsi_trust.model.bound import BOUND_CONFIDENCE, TERM_ALLOWANCE, error_bound, least_patients
from napari_wsi_trust.verdict.rules import USUAL_LEAST_CONFIDENCE

# Below this another term may be likelier.
LOWEST_THRESHOLD = 0.5
# The bound is on the average, in which many sure calls could carry a few that are hardly better than a toss.
LOWEST_SUPPORTED = 0.6
# However many calls a term has, no more than this many times the rate may be seen to be wrong.
SEEN_TERM_ALLOWANCE = 1.5
# The search starts as low as it can while it should still pass this often. In truth it passes oftener, since a
# confidence is the lower of two probabilities, and so foretells too many errors.
STARTING_POWER = 2 / 3
LEAST_SITES_FOR_NEW_SITES = 10
CLEAR_STEP = 0.02


class Call(NamedTuple):
    """One patient's verdict, which would be `supported` if the threshold held."""

    term: str
    confidence: float
    is_wrong: bool
    site: str = ""


class Backing(NamedTuple):
    """A threshold, and the calls that back it. Only their terms are `supported`."""

    threshold: float
    calls: list[Call]


#: The calls at a threshold. They are asked for anew, as a higher one makes an analysis look further.
CallsAt = Callable[[float], list[Call]]
Bound = Callable[[Sequence[Call]], float]


def bound_by_patients(calls: Sequence[Call]) -> float:
    """Return the bound on the share of wrong calls, for further patients of the same labs."""
    return error_bound(sum(call.is_wrong for call in calls), len(calls))


def bound_by_sites(calls: Sequence[Call]) -> float:
    """Return the bound for a further lab: Student's, on the mean of the labs' own shares of wrong calls."""
    shares = [np.mean([call.is_wrong for call in own]) for own in grouped(calls, "site").values()]
    if len(shares) < LEAST_SITES_FOR_NEW_SITES:
        return 1.0
    margin = stats.t.ppf(BOUND_CONFIDENCE, len(shares) - 1) * stats.sem(shares)
    return max(float(np.mean(shares) + margin), bound_by_patients(calls))


def backed_threshold(calls_at: CallsAt, error_rate: float, bound: Bound = bound_by_patients) -> Backing | None:
    """Return the threshold that supports most, with at most `error_rate` wrong at 90% confidence, if any does.

    Thresholds are tested from high to low in an order that is fixed before any call is marked, and the first failure
    ends the search. Only the first bad threshold can then pass by luck, however many are tried.
    """
    best = None
    least_of_a_term = least_patients(TERM_ALLOWANCE * error_rate)
    for threshold in _sequence(calls_at(LOWEST_SUPPORTED), error_rate, least_of_a_term):
        by_term = [own for own in grouped(calls_at(threshold), "term").values() if len(own) >= least_of_a_term]
        if bound([call for own in by_term for call in own]) > error_rate:
            break
        backed = [call for own in by_term if _backs_its_term(own, error_rate) for call in own]
        if bound(backed) <= error_rate and (best is None or len(backed) >= len(best.calls)):
            best = Backing(threshold, backed)
    return best


def clear_threshold(calls_at: CallsAt, error_rate: float) -> float | None:
    """Return the lowest threshold at which these calls were wrong no more often than `error_rate`.

    It has no bound and promises nothing: it only tells a clear verdict from one that is not confident.
    """
    lowest = _lowest([call.confidence for call in calls_at(LOWEST_THRESHOLD)])
    for threshold in np.arange(lowest, 1, CLEAR_STEP).tolist():
        calls = calls_at(threshold)
        if len(calls) * error_rate < 1:
            break
        if sum(call.is_wrong for call in calls) <= error_rate * len(calls):
            return float(threshold)
    return None


def grouped(calls: Iterable[Call], by: str) -> dict[str, list[Call]]:
    """Return the calls by their term or site."""
    groups = defaultdict(list)
    for call in calls:
        groups[getattr(call, by)].append(call)
    return groups


def _backs_its_term(calls: Sequence[Call], error_rate: float) -> bool:
    is_bounded = bound_by_patients(calls) <= TERM_ALLOWANCE * error_rate
    return is_bounded and sum(call.is_wrong for call in calls) <= SEEN_TERM_ALLOWANCE * error_rate * len(calls)


def _sequence(calls: Sequence[Call], error_rate: float, least_of_a_term: int) -> list[float]:
    """Return the thresholds to test: each just lets in enough calls to afford one more wrong one.

    A start among few calls would fail on one unlucky error, and one among doubtful calls on many. So it is chosen by
    the errors that the confidences themselves foretell.
    """
    falling = sorted(calls, key=lambda call: -call.confidence)
    confidences = np.array([call.confidence for call in falling])
    is_of_term = np.array([call.term for call in falling])[:, None] == np.array(list(grouped(falling, "term")))
    # At each call's confidence, over the terms that have enough calls by then.
    has_enough = is_of_term.cumsum(0) >= least_of_a_term
    counts = (has_enough * is_of_term.cumsum(0)).sum(1)
    foretold = (has_enough * (is_of_term * (1 - confidences[:, None])).cumsum(0)).sum(1)
    needed = (least_patients(error_rate, wrong) for wrong in itertools.count())
    places = np.searchsorted(counts, list(itertools.takewhile(lambda count: count <= counts.max(initial=0), needed)))
    if not places.size:
        return []
    thresholds = [*confidences[places].tolist(), _lowest(confidences.tolist())]
    power = stats.poisson.cdf([*range(len(places)), len(places) - 1], foretold[[*places, -1]])
    start = np.flatnonzero(power >= min(STARTING_POWER, power.max()))[-1]
    return thresholds[start:]


def _lowest(confidences: Sequence[float]) -> float:
    """Patients who were all easy are no reason to ask more than the usual confidence of the next."""
    return min([USUAL_LEAST_CONFIDENCE, *confidences])
