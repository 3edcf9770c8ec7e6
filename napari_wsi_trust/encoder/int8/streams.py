"""One single-threaded stream of work for each core. A small network's layers are too short to share out well."""

import functools
import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

# Enough to make fetching the weights cheap, and few enough to stay in a core's cache.
LARGEST_SHARE = 4


def on_each_core(work: Callable[[slice], Tensor], count: int) -> list[Tensor]:
    """`work` on even shares of `count` items, in order, on as many cores as torch may use."""
    cores = torch.get_num_threads()
    parts = min(cores * math.ceil(count / (cores * LARGEST_SHARE)), count)
    shares = [slice(part * count // parts, (part + 1) * count // parts) for part in range(parts)]
    return list(map(work, shares) if cores == 1 else _streams(cores).map(work, shares))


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
