"""Small pieces of text that every interface shares."""

import unicodedata
from collections.abc import Sequence


def canonical(name: str) -> str:
    """Return a task or term in its one spelling, whatever its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFC", name).lower().split())


def either(items: Sequence[str]) -> str:
    """Join items as 'a', 'a or b', 'a, b or c'."""
    return " or ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def percent(share: float) -> str:
    """Return a share in percent. Rounding never claims all or nothing."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
