"""Telling the user how far training is."""

import sys

from tqdm import tqdm


def say(stage: str) -> None:
    """A line on standard error that stays, also where there is no terminal for the bars."""
    tqdm.write(stage, file=sys.stderr)
