"""Running jobs here or on a cluster."""

from collections.abc import Generator, Sequence
from pathlib import Path

from napari_wsi_trust.batch.jobs import Job, Made
from napari_wsi_trust.errors import TrustError


def run_jobs(
    jobs: Sequence[Job[Made]], scheduler: str | None, written_in: Path | None
) -> Generator[tuple[Job[Made], Made | TrustError], None, None]:
    """Yield each job with what it made or why it failed: in order here, or as they finish on a cluster."""
    if scheduler is None:
        return ((job, job.attempt()) for job in jobs)
    try:
        from napari_wsi_trust.batch.cluster import run_on_cluster
    except ImportError as error:
        raise TrustError(
            '--scheduler needs Dask; install the extra with `pip install ".[cluster]"` in the checkout.'
        ) from error
    return run_on_cluster(jobs, scheduler, written_in)
