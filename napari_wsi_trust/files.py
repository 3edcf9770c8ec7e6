"""Where the shipped files are, and how every file is written."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RESOURCES = Path(__file__).parent / "resources"
STARTER_MODEL = RESOURCES / "starter"
SAMPLE_SLIDE = RESOURCES / "sample" / "skin.tiff"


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
        scratch.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)
