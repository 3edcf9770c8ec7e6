"""Where the shipped files are, and how every file is written."""

import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

RESOURCES = Path(__file__).parent / "resources"
STARTER_MODEL = RESOURCES / "starter"
SAMPLE_SLIDE = RESOURCES / "sample" / "skin.tiff"


def data_folder() -> Path:
    """For what the user has made and that has no folder of its own."""
    return platformdirs.user_data_path("napari-wsi-trust")


def stem_of(slide: Path) -> str:
    """A DICOM folder's name has no suffix, whatever dots it holds."""
    return slide.name if slide.is_dir() else slide.stem


def require_writable(folder: Path) -> None:
    """Fail now, and not after the work is done."""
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
    """For HDF5, which crashes the process if the disk fills under it."""
    stream = io.BytesIO()
    yield stream
    with atomic(path) as scratch:
        scratch.write_bytes(stream.getbuffer())


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode(errors="backslashreplace"))


def _flush(path: Path) -> None:
    """Otherwise a power failure could keep the rename and lose the content."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())
