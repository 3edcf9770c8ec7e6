"""The jobs of `wsi-trust embed`."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from napari_wsi_trust.analysis.pipeline import load_encoder
from napari_wsi_trust.batch.already_done import work_key
from napari_wsi_trust.batch.inputs import followed
from napari_wsi_trust.batch.jobs import Job, setting_up
from napari_wsi_trust.batch.progress import Entry
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.features.embed import embed_slide, stated_in
from napari_wsi_trust.files import stem_of


def embedding_rounds(
    inputs: Sequence[Path], out: Path, spec: EncoderSpec, tile_mpp: float, mpp: float | None, device: str
) -> list[list[Job[Entry]]]:
    """Inputs of one name would write one file, so each is in a round of its own, and the first keeps the name."""
    seen = Counter[str]()
    rounds = defaultdict[int, list[Job[Entry]]](list)
    for path in inputs:
        name = stem_of(path).casefold()
        rounds[seen[name]].append(Job(path, functools.partial(_entry, path, out, spec, tile_mpp, mpp, device)))
        seen[name] += 1
    return list(rounds.values())


def _entry(path: Path, out: Path, spec: EncoderSpec, tile_mpp: float, mpp: float | None, device: str) -> Entry:
    work = work_key(path, spec.model_dump_json(), tile_mpp, mpp)
    file = out / f"{stem_of(path)}.h5"
    was_done = stated_in(file, "work") == work
    if not was_done:
        with setting_up():
            encoder = load_encoder(spec, device, None)
        embed_slide(path, out, encoder, tile_mpp, mpp, work)
    summary = {"slide": path.name, "path": str(followed(path)), "status": "done", "result": file.name}
    return Entry(summary, str(file), spec.name, was_done)
