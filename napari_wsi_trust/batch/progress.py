"""A run over many inputs, and what it says of each as it finishes: on the terminal, as JSON and in summary.csv."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout
from tqdm import tqdm

from napari_wsi_trust.batch.jobs import Job
from napari_wsi_trust.batch.run import run_jobs
from napari_wsi_trust.batch.summary import SUMMARY_COLUMNS, SUMMARY_FILE, Row, add_to_summary, failure, read_summary
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.files import require_writable

# Writing the whole table after every input would make a large run quadratic.
WORKING_TO_WRITING_TIME = 20
LOG_EVERY_S = 30.0
LOCK_FILE = ".lock"
NEW = "done"
SKIPPED = "done before"
FAILED = "failed"

#: What goes to standard output for each input.
Printing = Literal["words", "json", "nothing"]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What is said of one finished input."""

    #: The object that `--json` prints.
    summary: dict[str, Any]
    #: For the terminal.
    words: str = ""
    #: For summary.csv, with at least the columns `status`, `result` and `path`.
    row: Row = field(default_factory=dict)
    was_done: bool = False


class Batch:
    """One run, which has `out` to itself while it is entered. On leaving, all that finished is in the table."""

    def __init__(
        self,
        inputs: Sequence[Path],
        out: Path | None,
        *,
        printing: Printing = "words",
        columns: Sequence[str] = SUMMARY_COLUMNS,
    ) -> None:
        #: By input, in the order in which they finished.
        self.entries: dict[Path, Entry] = {}
        #: Why each input failed that did.
        self.failures: dict[Path, str] = {}
        self._inputs = inputs
        self._out = out
        self._printing = printing
        self._columns = columns
        self._counts = Counter[str]()
        self._unwritten: list[Row] = []
        self._is_table_current = True
        self._write_at_s = 0.0
        self._log_at_s = time.monotonic() + LOG_EVERY_S
        self._held = ExitStack()
        self._bar = tqdm(total=len(inputs), unit="input", leave=False, disable=None if len(inputs) > 1 else True)

    def __enter__(self) -> Self:
        try:
            if self._out:
                self._held.enter_context(_reserved(self._out))
        except (TrustError, OSError) as error:
            self._end_printing(error)
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._held:
            self._end_printing(error)
            self._write()
        table = self._out and self._out / SUMMARY_FILE
        if not self._is_table_current:
            advice = "close it and repeat the command"
            print(f"{table} is in use, so its new rows wait beside it; {advice}.", file=sys.stderr)
        if len(self._inputs) > 1 and not isinstance(error, Exception):
            print(self._progress() + (f"; see {table}" if table and self.failures else ""), file=sys.stderr)

    @property
    def exit_status(self) -> int:
        """1 if any input failed."""
        return int(bool(self.failures))

    def run(self, jobs: Sequence[Job[Entry]], scheduler: str | None = None) -> None:
        """Do the jobs, here or on the scheduler's workers."""
        with closing(run_jobs(jobs, scheduler, self._out)) as outcomes:
            for job, outcome in outcomes:
                if isinstance(outcome, TrustError):
                    self._fail(job.path, str(outcome))
                else:
                    self.add(job.path, outcome)

    def add(self, path: Path, entry: Entry) -> None:
        """Take note of an input that was done."""
        self.entries[path] = entry
        self._record(SKIPPED if entry.was_done else NEW, entry)

    def raise_for_failures(self) -> None:
        """Raise one error that lists every input that failed, if any did."""
        if self.failures:
            raise TrustError("\n".join(self.failures.values()))

    def _fail(self, path: Path, reason: str) -> None:
        tqdm.write(reason, file=sys.stderr)
        self.failures[path] = reason
        self._record(FAILED, Entry(summary=failure(path, reason), row=failure(path, reason)))

    def _record(self, kind: str, entry: Entry) -> None:
        self._counts[kind] += 1
        self._unwritten.append(entry.row)
        if time.monotonic() >= self._write_at_s:
            self._write()
        if self._printing == "json":
            _print(json.dumps(entry.summary | ({"skipped": True} if entry.was_done else {})))
        elif self._printing == "words" and entry.words:
            _print(f"{entry.words}  (done before)" if entry.was_done else entry.words)
        self._bar.update()
        if self._bar.disable and self._counts.total() < len(self._inputs) and time.monotonic() >= self._log_at_s:
            self._log_at_s = time.monotonic() + LOG_EVERY_S
            print(self._progress(), file=sys.stderr)  # A batch job's log has no bar.

    def _end_printing(self, error: BaseException | None) -> None:
        """Every input gets its line of JSON, also when the run ends early."""
        self._bar.close()
        if self._printing == "json" and isinstance(error, TrustError | OSError):
            for path in self._inputs:
                if path not in self.entries and path not in self.failures:
                    _print(json.dumps(failure(path, explain(error))))

    def _write(self) -> None:
        started_s = time.monotonic()
        rows = self._unwritten
        self._unwritten = []
        if self._out:
            self._is_table_current = add_to_summary(rows, self._out, self._columns)
        self._write_at_s = time.monotonic() + WORKING_TO_WRITING_TIME * (time.monotonic() - started_s)

    def _progress(self) -> str:
        kinds = (f"{self._counts[kind]} {kind}" for kind in (NEW, SKIPPED, FAILED))
        return f"{self._counts.total()} of {len(self._inputs)} inputs: {', '.join(kinds)}"


@contextmanager
def _reserved(out: Path) -> Iterator[None]:
    """Two runs would choose the same names, and overwrite each other's rows. A killed run's lock ends with it."""
    require_writable(out)
    with suppress(PermissionError):  # It is in use, and rows can wait.
        read_summary(out)
    try:
        held = FileLock(out / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise TrustError(f"Another run is writing to {out}; wait for it to end, or choose another --out.") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release.
                (out / LOCK_FILE).unlink()


def _print(text: str) -> None:
    with tqdm.external_write_mode():
        print(text, flush=True)
