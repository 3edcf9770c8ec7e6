"""One input's work, done so that a bad input costs only itself."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from napari_wsi_trust.errors import TrustError, explain

Made = TypeVar("Made")


class SetupError(TrustError):
    """This process can do none of the jobs, so no input is to blame."""


@contextmanager
def setting_up() -> Iterator[None]:
    """Blame a failure inside on the process, and not on the input at hand."""
    try:
        yield
    except Exception as error:
        raise SetupError(explain(error)) from error


@dataclass(frozen=True, eq=False)
class Job(Generic[Made]):
    """One input's work. For a cluster, `work` must be picklable, hold only absolute paths, and be safe to do twice."""

    path: Path
    work: Callable[[], Made]

    def attempt(self) -> Made | TrustError:
        """Return what the work made, or why it failed."""
        try:
            return self.work()
        except Exception as error:
            if sys.flags.dev_mode or isinstance(error, SetupError):
                raise
            return TrustError(explain(error))
