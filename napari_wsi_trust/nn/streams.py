"""One single-threaded stream of work for each core. A small network's layers are too short to share out well."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor


def on_each_core(work: Callable[[int], Tensor], inputs: Sequence[int]) -> list[Tensor]:
    """On as many cores as torch may use."""
    cores = torch.get_num_threads()
    return list(map(work, inputs) if cores == 1 else _streams(cores).map(work, inputs))


@functools.cache
def _streams(cores: int) -> ThreadPoolExecutor:
    all_started = threading.Barrier(cores)

    def keep_to_one_thread(_: int) -> None:
        torch.get_num_threads()  # A thread's first call sets it to the process's count, which would undo the next.
        torch.set_num_threads(1)
        all_started.wait()

    streams = ThreadPoolExecutor(cores, "encoder")
    list(streams.map(keep_to_one_thread, range(cores)))
    torch.set_num_threads(cores)  # The last count set is also that of every thread yet to start.
    return streams
