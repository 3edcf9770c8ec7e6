"""The `wsi-trust` command line."""

import argparse
import atexit
import gc
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from napari_wsi_trust.cli import commands
from napari_wsi_trust.errors import explain


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="wsi-trust", description="Analyse whole-slide images. For research use only.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}")
        subparser = subparsers.add_parser(found.name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
    return parser


def run_command(argv: Sequence[str] | None) -> int:
    """Run one command, and return its exit status. A failure is raised."""
    options = _parser().parse_args(argv)
    return int(options.run(options))


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. A failure is one sentence on standard error."""
    if argv is None:
        # The process is our own. Searching torch's objects for garbage, as it loads and at exit, takes a second.
        gc.set_threshold(*gc.get_threshold()[:2], 100)
        atexit.register(gc.freeze)
    try:
        return run_command(argv)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(explain(error), file=sys.stderr)
        return 1
