"""Jobs on the workers of a Dask scheduler, over a shared file system.

Each worker is handed one job at a time, by name. Left to Dask, a slide that crashes its reader would end four
workers, and the slides that waited on their other threads would share the blame.
"""

import asyncio
import ctypes
import functools
import logging
import pickle
import platform
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic

from distributed import Client, Future, KilledWorker, get_worker
from tqdm import tqdm

from napari_wsi_trust.batch.jobs import Job, Made, SetupError
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.parts import slide_exists

DISTRIBUTION = "napari-wsi-trust"
CONNECT_TIMEOUT_S = 10.0
ROLL_CALL_S = 0.5
# Once may be the node's fault, or its time limit.
MOST_WORKERS_LOST_A_JOB = 2
# From glibc's malloc.h. The size is that to which it would rise by itself.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
LARGEST_REUSED_BYTES = 32 * 2**20

# A worker's threads share one model, and a stopped run's last job may still be using it.
_ONE_JOB_AT_A_TIME = threading.Lock()


class _UnseenError(TrustError):
    """This worker cannot see the input. Another may."""


@dataclass(eq=False)
class _Ticket(Generic[Made]):
    job: Job[Made]
    workers_lost: int = 0
    unseen_by: set[str] = field(default_factory=set)


def run_on_cluster(
    jobs: Sequence[Job[Made]], address: str, written_in: Path | None
) -> Generator[tuple[Job[Made], Made | TrustError], None, None]:
    """Yield each job with its outcome. Closing the iterator withdraws what has not started.

    `written_in` is a folder that the workers must share.
    """
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # What goes wrong is said here, in one sentence.
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise TrustError(
                f"No Dask scheduler answers at {address}; check the address, such as tcp://HOST:8786, and that it runs."
            ) from error
        marker = None
        if written_in:
            # A folder of the same name on a worker's own disk would take the results, and nobody would find them.
            marker = Path(stack.enter_context(tempfile.NamedTemporaryFile(dir=written_in, prefix=".shared-")).name)
        yield from _Dispatcher(client, address, jobs, marker).run()


@dataclass(frozen=True)
class _Task(Generic[Made]):
    #: A newcomer has none: it is asked for its release first.
    ticket: _Ticket[Made] | None
    future: Future[Any]
    #: Done once the answer is here. Fetching it afterwards would wait for ever if its worker had just died.
    answer: futures.Future[Any]


class _Dispatcher(Generic[Made]):
    def __init__(self, client: Client, address: str, jobs: Sequence[Job[Made]], marker: Path | None) -> None:
        self._client = client
        self._address = address
        self._marker = marker
        self._waiting = deque(map(_Ticket, jobs))
        self._running: dict[str, _Task[Made]] = {}
        self._admitted: set[str] = set()
        #: Why each worker that is left out cannot work.
        self._unfit: dict[str, str] = {}

    def run(self) -> Iterator[tuple[Job[Made], Made | TrustError]]:
        had_workers = True
        while self._waiting or any(task.ticket for task in self._running.values()):
            present = self._roll_call()
            for worker, task in list(self._running.items()):
                if task.answer.done() or worker not in present:
                    yield from self._collect(worker, self._running.pop(worker))
            fit = present - self._unfit.keys()
            if present and not fit:
                raise TrustError(self._unfit[min(present)])
            yield from self._give_up_on_unseen(fit)
            if had_workers and not present and self._waiting:
                _say(f"Waiting for a worker to join {self._address}")
            had_workers = bool(present)
            for worker in sorted(fit - self._running.keys()):
                self._occupy(worker)
            if self._running:
                futures.wait([task.answer for task in self._running.values()], ROLL_CALL_S, futures.FIRST_COMPLETED)
            elif self._waiting:
                time.sleep(ROLL_CALL_S)

    def _roll_call(self) -> set[str]:
        with suppress(OSError, RuntimeError, futures.CancelledError):
            if self._client.status == "running":
                return set(self._client.nthreads())
        raise TrustError(f"The Dask scheduler at {self._address} was lost; start it and repeat the command to go on.")

    def _occupy(self, worker: str) -> None:
        submit = functools.partial(self._client.submit, workers=[worker], allow_other_workers=False, pure=False)
        if worker not in self._admitted:
            # From the standard library, so that a worker with any release, or none, can answer.
            future = submit(version, DISTRIBUTION)
            ticket = None
        elif ticket := next((each for each in self._waiting if worker not in each.unseen_by), None):
            self._waiting.remove(ticket)
            # As bytes, or the scheduler would unpickle the job and import torch.
            future = submit(_work, pickle.dumps(ticket.job), self._marker, _can_see(ticket.job.path))
        else:
            return
        fetching = self._client.gather(future, asynchronous=True)
        answer = asyncio.run_coroutine_threadsafe(fetching, self._client.loop.asyncio_loop)
        self._running[worker] = _Task(ticket, future, answer)

    def _collect(self, worker: str, task: _Task[Made]) -> Iterator[tuple[Job[Made], Made | TrustError]]:
        ticket = task.ticket
        try:
            answer = task.answer.result(timeout=0)
            if not ticket and answer != version(DISTRIBUTION):
                raise ImportError(f"it has release {answer}")
        except (KilledWorker, futures.CancelledError, TimeoutError):
            self._admitted.discard(worker)
            self._roll_call()  # The loss of the scheduler looks the same, and is no slide's fault.
            if ticket:
                yield from self._after_loss(ticket, worker)
        except _UnseenError:
            assert ticket
            ticket.unseen_by.add(worker)
            self._waiting.appendleft(ticket)
        except Exception as error:
            self._unfit[worker] = f"The worker {worker} cannot be used. {_why_unfit(error)}"
            if self._roll_call() - self._unfit.keys():  # Otherwise the run ends with these words.
                _say(self._unfit[worker])
            if ticket:
                self._waiting.appendleft(ticket)
        else:
            self._admitted.add(worker)
            if ticket:
                yield ticket.job, answer
        finally:
            task.future.release()

    def _after_loss(self, ticket: _Ticket[Made], worker: str) -> Iterator[tuple[Job[Made], TrustError]]:
        name = ticket.job.path.name
        ticket.workers_lost += 1
        if ticket.workers_lost < MOST_WORKERS_LOST_A_JOB:
            _say(f"The worker {worker} ended while on {name}, which will be tried again")
            self._waiting.append(ticket)  # Last, so that the rest is done before it can end another.
        else:
            advice = "check the file, and the workers' limits of memory and time"
            yield ticket.job, TrustError(f"{ticket.workers_lost} workers ended while on {name}; {advice}.")

    def _give_up_on_unseen(self, fit: set[str]) -> Iterator[tuple[Job[Made], TrustError]]:
        for ticket in [each for each in self._waiting if fit and fit <= each.unseen_by]:
            self._waiting.remove(ticket)
            advice = "put it on a file system that they share, at the same path"
            yield ticket.job, TrustError(f"No worker can see {ticket.job.path}; {advice}.")


def _why_unfit(error: Exception) -> str:
    if isinstance(error, SetupError):
        return str(error)
    cause = " ".join(str(error).split())[:200]
    return f"Install {DISTRIBUTION} {version(DISTRIBUTION)} for it and for the scheduler ({cause})."


def _can_see(path: Path) -> bool:
    try:
        return slide_exists(path)
    except PermissionError:
        return False


def _say(news: str) -> None:
    tqdm.write(news, file=sys.stderr)


def _work(pickled_job: bytes, marker: Path | None, input_exists: bool) -> object:
    """This runs on the worker."""
    if marker and not marker.exists():
        raise SetupError(f"It cannot see {marker.parent}; use a folder that all machines share, at the same path.")
    with _ONE_JOB_AT_A_TIME:
        job = pickle.loads(pickled_job)
        if input_exists and not _can_see(job.path):
            raise _UnseenError
        _undo_dasks_settings()
        return job.attempt()


def _undo_dasks_settings() -> None:
    import torch

    # Dask holds libraries to one thread, expecting a job on each of its own.
    torch.set_num_threads(get_worker().state.nthreads)
    # It also has every freed tensor handed back to the system, which halves the encoder's speed.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_REUSED_BYTES)
