"""What a run says of its inputs as they finish: on the terminal, as JSON and in summary.csv."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from napari_wsi_trust.batch.jobs import Job
from napari_wsi_trust.batch.summary import SUMMARY_FILE, add_to_summary, failure
from napari_wsi_trust.errors import TrustError, explain

# Writing the whole table after every input would make a large run quadratic.
WORKING_TO_WRITING_TIME = 20
LOG_EVERY_S = 30.0
NEW = "done"
SKIPPED = "done before"
FAILED = "failed"


@dataclass(frozen=True)
class Entry:
    #: The object that `--json` prints.
    summary: dict[str, Any]
    words: str
    model: str
    was_done: bool


class Report:
    """On leaving, whatever the cause, all that finished is in the table."""

    def __init__(
        self, inputs: Sequence[Path], out: Path | None, *, as_json: bool = False, region: Path | None = None
    ) -> None:
        self._out = out
        self._as_json = as_json
        self._region = region
        self._unreported = dict.fromkeys(inputs)
        self._total = len(inputs)
        self._counts = Counter[str]()
        self._unwritten: list[dict[str, Any]] = []
        self._write_at_s = 0.0
        self._log_at_s = time.monotonic() + LOG_EVERY_S
        self._bar = tqdm(total=self._total, unit="input", leave=False, disable=None if self._total > 1 else True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._bar.close()
        if self._as_json and isinstance(error, TrustError | OSError):
            for path in self._unreported:
                _print(json.dumps(failure(path, explain(error))))
        self._write()
        if self._total > 1 and not isinstance(error, Exception):
            listed = f"; see {self._out / SUMMARY_FILE}" if self._out and self._counts[FAILED] else ""
            print(self._progress() + listed, file=sys.stderr)

    @property
    def exit_status(self) -> int:
        return int(self._counts[FAILED] > 0)

    def add(self, outcomes: Iterable[tuple[Job[Entry], Entry | TrustError]]) -> None:
        for job, outcome in outcomes:
            if isinstance(outcome, TrustError):
                tqdm.write(str(outcome), file=sys.stderr)
                self._record(job.path, FAILED, Entry(failure(job.path, str(outcome)), "", "", False))
            else:
                self._record(job.path, SKIPPED if outcome.was_done else NEW, outcome)

    def _record(self, path: Path, kind: str, entry: Entry) -> None:
        self._counts[kind] += 1
        self._unwritten.append(entry.summary | {"model": entry.model, "region": self._region or ""})
        if time.monotonic() >= self._write_at_s:
            self._write()
        if self._as_json:
            _print(json.dumps(entry.summary | ({"skipped": True} if entry.was_done else {})))
        elif entry.words:
            _print(entry.words + "  (done before)" * entry.was_done)
        del self._unreported[path]
        self._bar.update()
        if self._bar.disable and self._unreported and time.monotonic() >= self._log_at_s:
            self._log_at_s = time.monotonic() + LOG_EVERY_S
            print(self._progress(), file=sys.stderr)  # A batch job's log has no bar.

    def _write(self) -> None:
        started_s = time.monotonic()
        rows = self._unwritten
        self._unwritten = []
        if self._out and rows:
            add_to_summary(rows, self._out)
        self._write_at_s = time.monotonic() + WORKING_TO_WRITING_TIME * (time.monotonic() - started_s)

    def _progress(self) -> str:
        kinds = (f"{self._counts[kind]} {kind}" for kind in (NEW, SKIPPED, FAILED))
        return f"{self._counts.total()} of {self._total} inputs: {', '.join(kinds)}"


def _print(text: str) -> None:
    with tqdm.external_write_mode():
        print(text, flush=True)
