"""Counting how often the pathologist's recorded terms contradict `supported` verdicts."""

import functools
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from napari_wsi_trust.model.bound import TERM_ALLOWANCE, is_disproved
from napari_wsi_trust.result.review import SeenVerdict, Stamp, review_files, reviews_folder, stamp_of
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.wording import canonical

# A folder's time of change is coarse, so a recent one may hide a further change.
SETTLED_NS = 2 * 10**9


class _Recorded(BaseModel):
    """As much of a review's file as the watch needs. The rest may be 50,000 outlines."""

    term: str | None = None
    verdict: SeenVerdict | None = None


class _Check(NamedTuple):
    verdict: SeenVerdict
    is_contradicted: bool
    recorded_s: float


@dataclass(frozen=True)
class Watch:
    """How many `supported` verdicts have a recorded term, and how many of those another one, by the verdict's term."""

    checked: Counter[str]
    contradicted: Counter[str]

    def disproves(self, error_rate: float) -> bool:
        """Say whether the contradictions are more than chance explains, in all or for one term."""
        return is_disproved(error_rate, self.contradicted.total(), self.checked.total()) or any(
            is_disproved(TERM_ALLOWANCE * error_rate, count, self.checked[term])
            for term, count in self.contradicted.items()
        )

    def __str__(self) -> str:
        return f"Recorded terms contradict {self.contradicted.total()} of {self.checked.total()} supported verdicts."


def watch(model_digest: str, task: str, site: str, since: datetime | None) -> Watch:
    """Count the reviews of this task's verdicts at this lab. A term other than the verdict's contradicts it."""
    stamp = stamp_of(reviews_folder())
    is_recent = stamp and time.time_ns() - stamp[1] < SETTLED_NS
    checks = _checks(reviews_folder(), time.monotonic_ns() if is_recent else stamp)
    own = [
        check
        for check in checks.get((model_digest, task, canonical(site)), [])
        if since is None or check.recorded_s >= since.timestamp()
    ]
    contradicted = Counter(check.verdict.term for check in own if check.is_contradicted)
    return Watch(Counter(check.verdict.term for check in own), contradicted)


@functools.lru_cache(maxsize=1)
def _checks(_folder: Path, _state: object) -> dict[tuple[str, str, str], list[_Check]]:
    checks: dict[tuple[str, str, str], list[_Check]] = {}
    for path in review_files():
        if (stamp := stamp_of(path)) and (check := _check(path, stamp)):
            seen = check.verdict
            checks.setdefault((seen.model_digest, seen.task, canonical(seen.site or "")), []).append(check)
    return checks


@functools.cache
def _check(path: Path, stamp: Stamp) -> _Check | None:
    try:
        recorded = _Recorded.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return None  # The dock reports a review that cannot be read.
    if not (recorded.term and recorded.verdict and recorded.verdict.status is Status.SUPPORTED):
        return None
    return _Check(recorded.verdict, canonical(recorded.term) != recorded.verdict.term, stamp[1] / 1e9)
