"""The user's lab: the name that ties a validation to the slides that it holds for."""

import uuid
from pathlib import Path

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import data_folder, write_text
from napari_wsi_trust.wording import canonical

MADE_UP_PREFIX = "my lab "


def current_lab() -> str:
    """Return the lab's name. The first use makes up one that no other user has."""
    name = canonical(_lab_file().read_text(encoding="utf-8-sig")) if _lab_file().exists() else ""
    return name or name_lab(f"{MADE_UP_PREFIX}{uuid.uuid4().hex[:8]}")


def name_lab(name: str) -> str:
    """Store the lab's name, and return it in the spelling that sheets are matched in."""
    if not canonical(name):
        raise TrustError("A lab's name cannot be empty; give the name that your sheets use for your site.")
    write_text(_lab_file(), canonical(name))
    return canonical(name)


def _lab_file() -> Path:
    return data_folder() / "lab.txt"
