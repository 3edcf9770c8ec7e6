"""Telling whether a slide's files are the very ones that were seen before."""

import functools
import hashlib
from pathlib import Path

from napari_wsi_trust.slide.parts import files_of, fingerprint

#: Size, then the times of modification and of change.
_Status = tuple[int, int, int]


def file_key(path: Path) -> str:
    """Return a key that changes whenever the slide's files do. It holds no path, so the files can move.

    The fingerprint only samples a file, so the time of its last modification counts too.
    """
    statuses = _statuses(path)
    modified_ns = sorted(modified for _, modified, _ in statuses)
    return digest_of(_fingerprint(path.absolute(), statuses), modified_ns)


def quick_fingerprint(path: Path) -> str:
    """Return the slide's fingerprint, reading its files only if they have changed since the last call."""
    return _fingerprint(path.absolute(), _statuses(path))


def digest_of(*parts: object) -> str:
    """Return a key for values whose `repr` states all that they hold."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _statuses(path: Path) -> tuple[_Status, ...]:
    # A copy can keep a file's time of modification, but not its time of change.
    found = (file.stat() for file in files_of(path))
    return tuple((status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in found)


@functools.lru_cache(maxsize=2**14)
def _fingerprint(path: Path, _statuses: tuple[_Status, ...]) -> str:
    return fingerprint(path)
