"""A command as a dock runs it: its progress, output and failure come back as records, one line of JSON each.

python -m napari_wsi_trust.cli.for_docks train cohort.csv --out model
"""

import io
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

from napari_wsi_trust.cli import run_command
from napari_wsi_trust.errors import explain
from napari_wsi_trust.training.progress import Failure, Output, Record, as_line, listening


class _Lines(io.TextIOBase):
    """Takes the place of standard output."""

    def __init__(self, send: Callable[[Record], None]) -> None:
        self._send = send
        self._unfinished = ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            self._send(Output(line))
        return len(text)


def main() -> int:
    """Run the command that this process was given, and return 0 if it came to its end, whatever its answer."""
    pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the pipe.

    def send(record: Record) -> None:
        print(as_line(record), file=pipe, flush=True)

    try:
        with listening(send), redirect_stdout(_Lines(send)):
            run_command(sys.argv[1:])
    except Exception as error:
        send(Failure(explain(error)))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
