"""Where the shipped files and the user's own are, and how every file is written."""

import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

RESOURCES = Path(__file__).parent / "resources"
STARTER_MODEL = RESOURCES / "starter"
SAMPLE_SLIDE = RESOURCES / "sample" / "skin.tiff"
APPLICATION = "napari-wsi-trust"
OWNER_ONLY_FOLDER = 0o700
OWNER_ONLY_FILE = 0o600


def data_folder() -> Path:
    """Return the private folder for what the user has made: reviews, results, cases and models."""
    return _private(platformdirs.user_data_path(APPLICATION))


def cache_folder() -> Path:
    """Return the private folder for what can be worked out again, such as features."""
    return _private(platformdirs.user_cache_path(APPLICATION))


def _private(folder: Path) -> Path:
    """Make the folder, and shut others out of all that it holds. On Windows the user's profile does that."""
    with suppress(OSError):  # A read-only home can still be read from, and a write reports its own failure.
        folder.mkdir(OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(OWNER_ONLY_FOLDER)
    return folder


def stem_of(slide: Path) -> str:
    """Return a slide's name without its suffix. A DICOM folder has none, whatever dots its name holds."""
    return slide.name if slide.is_dir() else slide.stem


def require_writable(folder: Path) -> None:
    """Raise OSError unless files can be written in the folder, so that no work is done in vain."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        _flush(scratch)
        if scratch.is_file() and _is_users_own(path):
            scratch.chmod(OWNER_ONLY_FILE)  # It then stays private in a backup.
        scratch.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


@contextmanager
def buffered(path: Path) -> Iterator[io.BytesIO]:
    """Yield a stream in memory that is then written whole. HDF5 crashes the process if the disk fills under it."""
    stream = io.BytesIO()
    yield stream
    with atomic(path) as scratch:
        scratch.write_bytes(stream.getbuffer())


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode(errors="backslashreplace"))


def _is_users_own(path: Path) -> bool:
    roots = platformdirs.user_data_path(APPLICATION), platformdirs.user_cache_path(APPLICATION)
    return any(path.is_relative_to(root) for root in roots)


def _flush(path: Path) -> None:
    """Otherwise a power failure could keep the rename and lose the content."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())
