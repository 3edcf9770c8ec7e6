"""Compare the encoder's fastest arithmetic with float32: its features, and the verdicts that follow from them.

python benchmarks/precision.py FOLDER... [--images 100] [--device cuda]

Each FOLDER holds cohort.csv, with the columns slide, task and mpp. The float32 side always runs on the CPU.
"""

import argparse
import csv
import random
from pathlib import Path

import numpy as np
import torch

from napari_wsi_trust.analysis.effort import Effort
from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.analysis.tissue_fields import TissueFields
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.nn.encoder import Encoder
from napari_wsi_trust.nn.model import load_model
from napari_wsi_trust.slide.slide import Slide


def cosines(fast: Analyzer, exact: Analyzer, path: Path, mpp: float) -> dict[str, torch.Tensor]:
    """Of each rung's fullest field."""
    found = {}
    with Slide(path) as slide:
        sources = TissueFields(slide, mpp, fast.ladder, fast.encoders).sources
        for rung, source in enumerate(sources):
            fields, *inputs = source.inputs([int(source.field_tissue.argmax())])
            is_tissue = torch.from_numpy(source.cell_tissue.ravel()[source.cell_indices(fields)] > 0)
            for name, per_side, kept in (("cells", source.cells_per_side, is_tissue), ("class token", 1, 0)):
                pair = (each.encoders[rung].embed(*inputs, per_side).cells.float() for each in (fast, exact))
                found[f"{name}, rung {rung}"] = torch.cosine_similarity(*pair, dim=-1)[kept]
    return found


def compare(fast: Analyzer, exact: Analyzer, folder: Path, images: int) -> None:
    rows = list(csv.DictReader((folder / "cohort.csv").read_text(encoding="utf-8").splitlines()))
    pairs, similarities = [], []
    for row in random.Random(0).sample(rows, min(images, len(rows))):
        path, mpp = folder / row["slide"], float(row["mpp"])
        try:
            pairs.append([each.analyze(path, row["task"], mpp, Effort.NORMAL) for each in (fast, exact)])
        except TrustError:  # Some tiles hold no tissue.
            continue
        similarities.append(cosines(fast, exact, path, mpp))
    print(f"{folder.name}: {len(pairs)} images")
    for name in similarities[0]:
        values = torch.cat([each[name] for each in similarities])
        print(f"  cosine of {name}: mean {values.mean():.4f}, least {values.min():.4f}")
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
    for folder in options.folders:
        compare(fast, exact, folder, options.images)


if __name__ == "__main__":
    main()
