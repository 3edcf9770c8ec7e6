"""Telling the user how far a long job is: on the terminal, or as records to whoever listens."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from typing import TypeVar, get_args

from tqdm import tqdm

Item = TypeVar("Item")

# Without a graphics card, every change to a progress bar costs a repaint of the whole window.
COUNT_EVERY_S = 0.5


@dataclass(frozen=True)
class Stage:
    """A line that stays: a step that has begun, or something that the user should know."""

    text: str


@dataclass(frozen=True)
class Count:
    """How far a loop is."""

    label: str
    unit: str
    done: int
    #: 0 where the loop's length is not known.
    total: int


@dataclass(frozen=True)
class Output:
    """A line that the command printed as its answer."""

    text: str


@dataclass(frozen=True)
class Failure:
    """Why the command ended without an answer."""

    text: str


Record = Stage | Count | Output | Failure
Listener = Callable[[Stage | Count], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def as_line(record: Record) -> str:
    """Return a record as one line of JSON, for another process."""
    return json.dumps([type(record).__name__, asdict(record)])


def from_line(line: str | bytes) -> Record:
    """Return the record that `as_line` wrote."""
    name, values = json.loads(line)
    record: Record = {kind.__name__: kind for kind in get_args(Record)}[name](**values)
    return record


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's progress to `listener`, in place of standard error."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def say(text: str) -> None:
    """Tell the user a line that stays, also where there is no terminal for the bars."""
    if listener := _listener.get():
        listener(Stage(text))
    else:
        tqdm.write(text, file=sys.stderr)


def counted(items: Iterable[Item], label: str, unit: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and show how many are done. Give `total` for items that have no length."""
    listener = _listener.get()
    if listener is None:
        yield from tqdm(items, label, total, unit=unit, leave=False, disable=None)
        return
    total = total or (len(items) if isinstance(items, Sized) else 0)
    due_s = 0.0
    for done, item in enumerate(items):
        if time.monotonic() >= due_s:
            listener(Count(label, unit, done, total))
            due_s = time.monotonic() + COUNT_EVERY_S
        yield item
