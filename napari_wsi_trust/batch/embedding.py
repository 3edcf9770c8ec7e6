"""Writing the features of many slides."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_wsi_trust.analysis.pipeline import load_encoder
from napari_wsi_trust.batch.already_done import work_key
from napari_wsi_trust.batch.inputs import followed
from napari_wsi_trust.batch.jobs import Job, setting_up
from napari_wsi_trust.batch.progress import Batch, Entry, Printing
from napari_wsi_trust.encoder.backbone import resolve_encoder
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.embed import KEY_ATTRIBUTE, embed_slide, feature_file_of, stated_in
from napari_wsi_trust.files import stem_of
from napari_wsi_trust.model.ladder import parse_ladder


def embed_many(
    inputs: Sequence[Path],
    out: Path,
    *,
    encoder: str,
    tile_mpp: float,
    mpp: float | None,
    device: str,
    printing: Printing,
    scheduler: str | None,
) -> Batch:
    """Embed each input, past those that fail, and return the finished run. All paths are absolute."""
    if parse_ladder(str(tile_mpp)) != (tile_mpp,):
        raise TrustError("A tile's scale is one number of µm per pixel, such as 0.5.")
    with Batch(inputs, out, printing=printing) as batch:
        embedding = _Embedding(out, resolve_encoder(encoder), float(tile_mpp), mpp, device)
        for paths in _rounds(inputs):
            batch.run([Job(path, functools.partial(embedding.entry, path)) for path in paths], scheduler)
    return batch


@dataclass(frozen=True)
class _Embedding:
    out: Path
    spec: EncoderSpec
    tile_mpp: float
    mpp: float | None
    device: str

    def entry(self, path: Path) -> Entry:
        key = work_key(path, self.spec.model_dump_json(), self.tile_mpp, self.mpp)
        file = feature_file_of(path, self.out)
        was_done = stated_in(file, KEY_ATTRIBUTE) == key
        if not was_done:
            with setting_up():
                encoder = load_encoder(self.spec, self.device, None)
            embed_slide(path, self.out, encoder, self.tile_mpp, self.mpp, key)
        summary = {"slide": path.name, "path": str(followed(path)), "status": "done", "result": file.name}
        return Entry(summary=summary, words=str(file), row=summary | {"model": self.spec.name}, was_done=was_done)


def _rounds(inputs: Sequence[Path]) -> list[list[Path]]:
    """Inputs of one name would write one file, so each is in a round of its own, and the first keeps the name."""
    seen = Counter[str]()
    rounds = defaultdict[int, list[Path]](list)
    for path in inputs:
        name = stem_of(path).casefold()
        rounds[seen[name]].append(path)
        seen[name] += 1
    return list(rounds.values())
