"""A folder's slides and what is known of each, under one model and its settings. No Qt."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from napari_wsi_trust.batch.summary import SUMMARY_COLUMNS, failure, write_table
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import data_folder, write_text
from napari_wsi_trust.result.request import Effort
from napari_wsi_trust.result.review import Review, review_by_fingerprint
from napari_wsi_trust.result.store import load_result
from napari_wsi_trust.slide.parts import files_of, find_slides, fingerprint

WAITING = "not analysed"
FAILED = "failed"
BY_NEED = ("review", "unfamiliar", FAILED, "supported", WAITING)


@dataclass(frozen=True, kw_only=True)
class Choices:
    model: Path
    task: str | None
    effort: Effort
    mpp: float | None

    def arguments(self) -> list[str]:
        named = {"model": self.model, "task": self.task, "mpp": self.mpp}
        options = [f"--{name}={value}" for name, value in named.items() if value is not None]
        return options if self.effort is Effort.NORMAL else [*options, f"--{self.effort}"]


@dataclass(eq=False)
class Case:
    path: Path
    #: Changes whenever the slide's files do.
    state: str
    #: What `analyze --json` printed, with the result's headline and model. Empty until then.
    summary: dict[str, Any] = field(default_factory=dict)
    #: Known once the slide has been analysed or opened: reading every slide would make listing slow.
    fingerprint: str | None = None

    @property
    def status(self) -> str:
        return str(self.summary.get("status", WAITING))

    @property
    def probability(self) -> float | None:
        return self.summary.get("confidence")

    def identify(self) -> None:
        with suppress(TrustError, OSError):  # A slide that cannot be read has no review.
            self.fingerprint = self.fingerprint or fingerprint(self.path)

    def review(self) -> Review:
        return review_by_fingerprint(self.fingerprint) if self.fingerprint else Review()


class Worklist:
    def __init__(self, folder: Path, choices: Choices) -> None:
        self.folder = folder.resolve()
        self.choices = choices
        made_by = version("napari-wsi-trust"), choices, _state_of(sorted(choices.model.glob("*.*")))
        #: Any other model or setting gets another folder, so none of its results can be taken for these.
        self.results = data_folder() / "worklists" / _digest((self.folder, made_by))
        self.cases = [self._remembered(path) for path in find_slides(self.folder)]
        if not self.cases:
            raise TrustError(f"The folder {folder} holds no slides or images; choose another.")

    def by_need(self) -> list[Case]:
        return sorted(self.cases, key=lambda case: (BY_NEED.index(case.status), case.probability or 0))

    def holds(self, resolved: Path) -> bool:
        return resolved in self._resolved

    @cached_property
    def _resolved(self) -> set[Path]:
        return {case.path.resolve() for case in self.cases}

    def name_of(self, case: Case) -> str:
        return str(case.path.relative_to(self.folder.parent if case.path == self.folder else self.folder))

    def record(self, case: Case, summary: dict[str, Any]) -> None:
        """Failures are not remembered, since their cause may pass."""
        case.summary = summary
        if case.status != FAILED:
            result = load_result(self.results / summary["result"])
            case.summary |= {"headline": result.headline, "model": f"{result.model} {result.model_digest}"}
            case.fingerprint = result.slide.fingerprint
            write_text(self._note_for(case), json.dumps([case.summary, case.fingerprint]))

    def fail(self, case: Case, reason: str) -> None:
        self.record(case, failure(case.path, reason))

    def file_to_open(self, case: Case) -> Path:
        """The result, unless there is none of the slide as it is now."""
        self._forget_if_changed(case)
        return self.results / case.summary["result"] if "result" in case.summary else case.path

    def write_table(self, cases: Iterable[Case], path: Path) -> None:
        rows = []
        for case in cases:
            self._forget_if_changed(case)
            review = case.review()
            row = case.summary | {"slide": self.name_of(case), "status": case.status}
            rows.append(row | {"pathologist_term": review.term or "", "pathologist_note": review.note})
        columns = [column for column in SUMMARY_COLUMNS if column not in ("result", "path", "region")]
        write_table([*columns, "pathologist_term", "pathologist_note"], rows, path)

    def _forget_if_changed(self, case: Case) -> None:
        if (state := _slide_state(case.path)) != case.state:
            case.state = state
            case.summary = {}
            case.fingerprint = None
        case.identify()

    def _remembered(self, path: Path) -> Case:
        case = Case(path, _slide_state(path))
        with suppress(FileNotFoundError, ValueError):
            summary, slide_fingerprint = json.loads(self._note_for(case).read_bytes())
            if (self.results / summary["result"]).exists():
                case.summary = summary
                case.fingerprint = slide_fingerprint
        return case

    def _note_for(self, case: Case) -> Path:
        return self.results / f"{case.state}.json"


def _slide_state(path: Path) -> str:
    try:
        return _state_of(sorted(files_of(path)))
    except (TrustError, OSError):
        return ""  # Its analysis will say what is wrong.


def _state_of(files: Iterable[Path]) -> str:
    # A copy can keep a file's time of modification, but not its time of change.
    return _digest([(file, (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in files])


def _digest(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:24]
