"""Compare the encoder's fastest arithmetic with float32: its features, and the verdicts that follow from them.

python benchmarks/accuracy/precision.py FOLDER... [--images 100] [--device cuda]

Each FOLDER holds cohort.csv, with the columns slide, task and mpp. Squares are what the model reads, and whole tiles
what `wsi-trust embed` writes. The float32 side always runs on the CPU.
"""

import argparse
import csv
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import DINOV2
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.tiling import Tiling
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.model.ladder import LadderSetting
from napari_wsi_trust.result.request import AnalysisRequest
from napari_wsi_trust.slide.slide import Slide

EMBED_MPP = 0.5


def cosines(pair: Sequence[Encoder], ladder: LadderSetting, path: Path, mpp: float) -> dict[str, torch.Tensor]:
    """Over the tissue of each magnification's fullest tile."""
    found = {}
    with Slide(path) as slide:
        tissue = Tiling(slide, mpp, ladder, [pair[0]] * len(ladder))
        for magnification_mpp, source in zip(ladder, tissue.sources, strict=True):
            tiles, *inputs = source.inputs([int(source.tile_tissue.argmax())])
            is_tissue = torch.from_numpy(source.square_tissue.ravel()[source.square_indices(tiles)] > 0)
            squares = (encoder.embed(*inputs, source.squares_per_side).squares.float() for encoder in pair)
            name = f"{'squares' if source.squares_per_side > 1 else 'whole tiles'} at {magnification_mpp:g} µm/px"
            found[name] = torch.cosine_similarity(*squares, dim=-1)[is_tissue]
    return found


def compare(analyzers: Sequence[Analyzer], embedders: Sequence[Encoder], folder: Path, images: int) -> None:
    """Each pair is the fast one, and then the exact one."""
    rows = list(csv.DictReader((folder / "cohort.csv").read_text(encoding="utf-8").splitlines()))
    pairs, similarities = [], []
    for row in random.Random(0).sample(rows, min(images, len(rows))):
        path, mpp = folder / row["slide"], float(row["mpp"])
        try:
            pairs.append([each.analyze(path, AnalysisRequest(task=row["task"], mpp=mpp)) for each in analyzers])
        except TrustError:  # Some tiles hold no tissue.
            continue
        similarities.append(cosines([each.encoders[0] for each in analyzers], analyzers[0].ladder, path, mpp))
        similarities[-1] |= cosines(embedders, (EMBED_MPP,), path, mpp) if mpp <= 2 * EMBED_MPP else {}
    print(f"{folder.name}: {len(pairs)} images")
    for name in sorted(set().union(*similarities)):
        values = torch.cat([each[name] for each in similarities if name in each])
        print(f"  cosine of {name}: mean {values.mean():.4f}, least {values.min():.4f}", end=", ")
        print(f"{int((values < 0.99).sum())} of {len(values)} under 0.99")
    for part in ("term", "status"):
        print(f"  same {part}: {sum(getattr(ours, part) == getattr(theirs, part) for ours, theirs in pairs)}")
    gaps = [abs(ours.probabilities[theirs.term] - theirs.probabilities[theirs.term]) for ours, theirs in pairs]
    print(f"  difference in probability: mean {np.mean(gaps):.4f}, largest {max(gaps):.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--images", type=int, default=100, help="at most this many of each folder, at random")
    parser.add_argument("--model", type=Path, default=STARTER_MODEL)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    model = load_model(options.model)
    fast, exact = Analyzer(model, options.device), Analyzer(model, options.device)
    exact.encoders = model.encoders(Encoder(fast.encoders[0].spec, "cpu", exact=True))
    print(f"{fast.encoders[0].arithmetic} on {fast.encoders[0].device_name}, against float32")
    embedders = Encoder(DINOV2, options.device), Encoder(DINOV2, "cpu", exact=True)
    for folder in options.folders:
        compare((fast, exact), embedders, folder, options.images)


if __name__ == "__main__":
    main()
