"""Options that several commands share."""

import argparse
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from napari_wsi_trust.files import require_writable


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"give a whole number of at least {least}")
        return int(text)

    return whole_number


def error_rate(text: str) -> float:
    rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= rate < 0.5:
        raise argparse.ArgumentTypeError("give a share under a half, such as 0.05 or 5%")
    return rate


def _address(text: str) -> str:
    if not text.strip():  # As from an unset variable, for which Dask would look for a cluster of its own.
        raise argparse.ArgumentTypeError("give the scheduler's address, such as tcp://HOST:8786")
    return text.strip()


def add_mpp_option(command: ArgumentParser) -> None:
    command.add_argument("--mpp", type=float, help="µm per pixel, in place of what the files state")


def add_machine_options(command: ArgumentParser) -> None:
    command.add_argument("--device", default="auto", help="auto (default), cpu, cuda or mps")
    command.add_argument("--scheduler", type=_address, metavar="ADDRESS", help="use this Dask scheduler's workers")


def inputs_of(options: Namespace, *, features: bool) -> list[Path]:
    """Absolute, since a worker has a working folder of its own."""
    from napari_wsi_trust.batch.inputs import find_inputs

    return find_inputs([path.absolute() for path in options.inputs], features=features)


def require_usable(out: Path) -> None:
    from napari_wsi_trust.batch.summary import read_summary

    require_writable(out)
    read_summary(out)
