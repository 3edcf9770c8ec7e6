"""The jobs of `wsi-trust embed`."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_wsi_trust.analysis.batch import followed
from napari_wsi_trust.analysis.embed import embed_slide, stated_in
from napari_wsi_trust.analysis.pipeline import load_encoder
from napari_wsi_trust.cohorts.jobs import Job, setting_up
from napari_wsi_trust.cohorts.report import Entry
from napari_wsi_trust.cohorts.sameness import work_key
from napari_wsi_trust.files import stem_of
from napari_wsi_trust.nn.config import EncoderSpec


def embedding_rounds(
    inputs: Sequence[Path], out: Path, spec: EncoderSpec, tile_mpp: float, mpp: float | None, device: str
) -> list[list[Job[Entry]]]:
    """Inputs of one name would write one file, so each is in a round of its own, and the first keeps the name."""
    seen, rounds = Counter[str](), defaultdict[int, list[Job[Entry]]](list)
    for path in inputs:
        name = stem_of(path).casefold()
        rounds[seen[name]].append(Job(path, functools.partial(_entry, path, out, spec, tile_mpp, mpp, device)))
        seen[name] += 1
    return list(rounds.values())


def _entry(path: Path, out: Path, spec: EncoderSpec, tile_mpp: float, mpp: float | None, device: str) -> Entry:
    work, file = work_key(path, spec.model_dump_json(), tile_mpp, mpp), out / f"{stem_of(path)}.h5"
    was_done = stated_in(file, "work") == work
    if not was_done:
        with setting_up():
            encoder = load_encoder(spec, device, None)
        embed_slide(path, out, encoder, tile_mpp, mpp, work)
    summary = {"slide": path.name, "path": str(followed(path)), "status": "done", "result": file.name}
    return Entry(summary, str(file), spec.name, was_done)
