"""What a count of wrong verdicts says about their true share. Needs no torch."""

import math

from scipy import special

BOUND_CONFIDENCE = 0.9
# Stricter, as the watch looks again after every recorded term.
DISPROOF_CONFIDENCE = 0.99
# One term's own verdicts must back this many times the task's rate. At 5% that takes 15 of them.
TERM_ALLOWANCE = 3


def error_bound(wrong: int, verdicts: int) -> float:
    """Return the one-sided Clopper-Pearson bound on the share of wrong verdicts."""
    return float(special.betaincinv(wrong + 1, verdicts - wrong, BOUND_CONFIDENCE)) if wrong < verdicts else 1.0


def least_patients(error_rate: float, wrong: int = 0) -> int:
    """Return how many verdicts it takes to back this rate, if so many of them are wrong."""
    return math.ceil(float(special.bdtrin(wrong, 1 - BOUND_CONFIDENCE, error_rate)))


def is_disproved(error_rate: float, wrong: int, verdicts: int) -> bool:
    """Say whether so many wrong verdicts are more than chance explains at this rate."""
    return wrong > 0 and bool(special.bdtrc(wrong - 1, verdicts, error_rate) < 1 - DISPROOF_CONFIDENCE)


def bound_in_words(error_rate: float) -> str:
    """Return the promise of `supported`, such as 'at most 5% wrong, at 90% confidence'."""
    return f"at most {error_rate * 100:g}% wrong, at {BOUND_CONFIDENCE:.0%} confidence"
