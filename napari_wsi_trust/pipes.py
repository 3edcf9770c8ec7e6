"""A worker process's end of the pipes to the window."""

import importlib
import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

LENGTH_BYTES = 8


def framed(message: object) -> bytes:
    """Return the message's bytes, after their count."""
    body = pickle.dumps(message)
    return len(body).to_bytes(LENGTH_BYTES) + body


def take_output() -> Callable[[object], None]:
    """Keep standard output for messages, and return the function that sends one."""
    if sys.stderr is None:  # Under pythonw, which has no console.
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Whatever a library prints must stay out of the pipe.

    def send(message: object) -> None:
        pipe.write(framed(message))
        pipe.flush()

    return send


def listen(orders: queue.SimpleQueue[Any]) -> None:
    """Queue the messages from standard input, and end the process when that closes. Import all else first."""
    if sys.platform == "win32":  # There, loading a library can hang while another thread waits on standard input.
        importlib.import_module("napari_wsi_trust.encoder.timm_format")

    def read() -> None:
        pipe = sys.stdin.buffer
        while length := pipe.read(LENGTH_BYTES):
            orders.put(pickle.loads(pipe.read(int.from_bytes(length))))
        os._exit(0)  # Also in mid-work: nobody is left to read the result.

    threading.Thread(target=read, daemon=True).start()
