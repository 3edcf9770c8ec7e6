"""The feature store: each slide's tissue mask and embedded tiles, in memory and behind that on disk.

It only saves time. Any entry may be gone at any moment, and is then worked out again.
"""

import os
import shutil
import threading
import time
import uuid
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.cache import cache_name, cache_path, read_tensors, write_tensors
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.identity import file_key
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import TissueMask, find_tissue, with_sensitivity

MEMORY_LIMIT_BYTES = 256 * 2**20
DISK_LIMIT_VARIABLE = "WSI_TRUST_CACHE_GB"
DEFAULT_DISK_LIMIT_GB = 20
# The user's own work must still fit on the disk.
KEPT_FREE_BYTES = 10**9
# Adding up the store's size means visiting every file.
TRIM_EVERY_SECONDS = 60

Entry = dict[str, Tensor]


class EmbeddedTile(NamedTuple):
    """All that is kept of one tile."""

    squares: Tensor
    reach: Tensor
    sharpness: float
    other_stain_share: float


class _Memory:
    """The entries that this process used last, by their place on disk."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Path, Entry] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, path: Path) -> Entry | None:
        with self._lock:
            if path in self._entries:
                self._entries.move_to_end(path)
            return self._entries.get(path)

    def put(self, path: Path, entry: Entry) -> None:
        with self._lock:
            self._bytes += _size(entry) - _size(self._entries.pop(path, {}))
            self._entries[path] = entry
            while self._bytes > MEMORY_LIMIT_BYTES and len(self._entries) > 1:
                self._bytes -= _size(self._entries.popitem(last=False)[1])

    def inside(self, folder: Path) -> dict[Path, Entry]:
        with self._lock:
            return {path: entry for path, entry in self._entries.items() if path.parent == folder}


_memory = _Memory()


class SlideStore:
    """What is kept of one slide file. Opening it counts as a use, so the slide is dropped last."""

    def __init__(self, slide: Slide) -> None:
        self._slide = slide
        self._folder = cache_path("slides", file_key(slide.path))
        with suppress(OSError):
            os.utime(self._folder)

    def tissue(self, mpp: float, sensitivity: float = 1.0) -> TissueMask:
        """Return the slide's tissue mask, which is found only the first time."""
        names = [field.name for field in fields(TissueMask) if field.name not in ("box", "damage")]
        path = self._folder / f"tissue-{cache_name(float(mpp), float(sensitivity), names)}.safetensors"
        if entry := _read(path):
            damage = tuple(Box(*box) for box in entry["damage"].tolist())
            return TissueMask(box=self._slide.bounds, damage=damage, **{name: entry[name].numpy() for name in names})
        is_usual = sensitivity == 1
        tissue = find_tissue(self._slide, mpp) if is_usual else with_sensitivity(self.tissue(mpp), mpp, sensitivity)
        entry = {name: torch.from_numpy(np.array(getattr(tissue, name), order="C")) for name in names}
        entry["damage"] = torch.tensor([astuple(box) for box in tissue.damage], dtype=torch.float64)
        _memory.put(path, entry)
        if not tissue.damage:  # A network drive that dropped out looks like damage, and may be back tomorrow.
            _write(path, entry)
        return tissue

    def tiles(self, *key: object) -> "TileStore":
        """Return the tiles that were embedded as `key` describes."""
        return TileStore(self._folder / cache_name(*key))


class TileStore:
    """Embedded tiles by a number that the caller chooses. A file holds a batch, and is never changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        #: Each tile's file, and its row there.
        self._places: dict[int, tuple[Path, int]] = {}
        in_memory = _memory.inside(folder)
        for path in sorted({*in_memory, *(folder.glob("*.safetensors") if disk_limit_bytes() else ())}):
            self._note(path, in_memory[path]["keys"].tolist() if path in in_memory else _keys_in(path))

    def __contains__(self, key: int) -> bool:
        return key in self._places

    def get(self, keys: Iterable[int]) -> dict[int, EmbeddedTile]:
        """Return those of the tiles that are here."""
        rows_by_file = defaultdict(list)
        for key in keys:
            if key in self._places:
                path, row = self._places[key]
                rows_by_file[path].append((key, row))
        found = {}
        for path, rows in rows_by_file.items():
            if entry := _read(path):
                for key, row in rows:
                    found[key] = EmbeddedTile(
                        entry["squares"][row], entry["reach"][row], *entry["quality"][row].tolist()
                    )
        return found

    def add(self, tiles: dict[int, EmbeddedTile]) -> None:
        """Keep a batch."""
        path = self._folder / f"{uuid.uuid4().hex}.safetensors"
        entry = {
            "keys": torch.tensor(list(tiles)),
            "squares": torch.stack([tile.squares for tile in tiles.values()]),
            "reach": torch.stack([tile.reach for tile in tiles.values()]),
            "quality": torch.tensor(
                [(tile.sharpness, tile.other_stain_share) for tile in tiles.values()], dtype=torch.float64
            ),
        }
        _memory.put(path, entry)
        _write(path, entry)
        self._note(path, list(tiles))

    def _note(self, path: Path, keys: Sequence[int]) -> None:
        self._places |= {key: (path, row) for row, key in enumerate(keys)}


def disk_limit_bytes() -> int:
    """Return how much the store may hold on disk. At 0 the disk is neither read nor written."""
    setting = os.environ.get(DISK_LIMIT_VARIABLE) or DEFAULT_DISK_LIMIT_GB
    try:
        return max(round(float(setting) * 10**9), 0)
    except (ValueError, OverflowError) as error:
        raise TrustError(f"{DISK_LIMIT_VARIABLE} is {setting!r}; set it to a number of gigabytes.") from error


def trim(limit_bytes: int) -> None:
    """Drop the slides that were used longest ago, until the rest are within the limit."""
    slides = []
    for folder in _slides_folder().glob("*/"):
        with suppress(OSError):  # Another process may be dropping it.
            size = sum(file.stat().st_size for file in folder.rglob("*.safetensors"))
            slides.append((folder.stat().st_mtime_ns, size, folder))
    excess = sum(size for _, size, _ in slides) - limit_bytes
    for _, size, folder in sorted(slides):
        if excess > 0:
            shutil.rmtree(folder, ignore_errors=True)
            excess -= size


def _slides_folder() -> Path:
    return cache_path("slides").parent


def _read(path: Path) -> Entry | None:
    entry = _memory.get(path)
    if entry is None and disk_limit_bytes() and (entry := read_tensors(path)):
        _memory.put(path, entry)
    return entry


def _write(path: Path, entry: Entry) -> None:
    limit_bytes = disk_limit_bytes()
    with suppress(OSError):  # A full or read-only disk costs only time.
        if limit_bytes and shutil.disk_usage(_slides_folder().parent).free > KEPT_FREE_BYTES:
            write_tensors(path, entry)
            trimmed = _slides_folder() / "trimmed"
            if not trimmed.exists() or abs(time.time() - trimmed.stat().st_mtime) > TRIM_EVERY_SECONDS:
                trimmed.touch()
                threading.Thread(target=trim, args=[limit_bytes]).start()


def _keys_in(path: Path) -> list[int]:
    with suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:
        return list(file.get_tensor("keys").tolist())
    return []


def _size(entry: Entry) -> int:
    return sum(tensor.nbytes for tensor in entry.values())
