"""One input's work, and running many such jobs so that a bad input costs only itself."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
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
    try:
        yield
    except Exception as error:
        raise SetupError(explain(error)) from error


@dataclass(frozen=True, eq=False)
class Job(Generic[Made]):
    """For a cluster, `work` must be picklable, hold only absolute paths, and be safe to do twice."""

    path: Path
    work: Callable[[], Made]

    def attempt(self) -> Made | TrustError:
        try:
            return self.work()
        except Exception as error:
            if sys.flags.dev_mode or isinstance(error, SetupError):
                raise
            return TrustError(explain(error))


def run_jobs(
    jobs: Sequence[Job[Made]], scheduler: str | None, written_in: Path | None
) -> Generator[tuple[Job[Made], Made | TrustError], None, None]:
    """Each job with what it made, or why it failed: in order here, or as they finish on the scheduler's workers."""
    if scheduler is None:
        return ((job, job.attempt()) for job in jobs)
    try:
        from napari_wsi_trust.cohorts.cluster import run_on_cluster
    except ImportError as error:
        raise TrustError(
            '--scheduler needs Dask; install the extra with `pip install ".[cluster]"` in the checkout.'
        ) from error
    return run_on_cluster(jobs, scheduler, written_in)
