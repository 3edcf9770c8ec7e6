"""Options that several commands share."""

import argparse
from argparse import ArgumentParser
from collections.abc import Callable


def at_least(least: int) -> Callable[[str], int]:
    """Return the type of an option that is a whole number."""

    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"give a whole number of at least {least}")
        return int(text)

    return whole_number


def error_rate(text: str) -> float:
    """Read a share, given as 0.05 or as 5%."""
    rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= rate < 0.5:
        raise argparse.ArgumentTypeError("give a share under a half, such as 0.05 or 5%")
    return rate


def _address(text: str) -> str:
    if not text.strip():  # As from an unset variable, for which Dask would look for a cluster of its own.
        raise argparse.ArgumentTypeError("give the scheduler's address, such as tcp://HOST:8786")
    return text.strip()


def add_mpp_option(command: ArgumentParser) -> None:
    """Add `--mpp`."""
    command.add_argument("--mpp", type=float, help="µm per pixel, in place of what the files state")


def add_machine_options(command: ArgumentParser) -> None:
    """Add `--device` and `--scheduler`."""
    command.add_argument("--device", default="auto", help="auto (default), cpu, cuda or mps")
    command.add_argument("--scheduler", type=_address, metavar="ADDRESS", help="use this Dask scheduler's workers")


def add_json_option(command: ArgumentParser) -> None:
    """Add `--json`, which sets `printing`."""
    command.add_argument(
        "--json",
        dest="printing",
        action="store_const",
        const="json",
        default="words",
        help="print one line of JSON for each input",
    )
