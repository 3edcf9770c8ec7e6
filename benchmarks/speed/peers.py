"""Time `wsi-trust embed` beside LazySlide and TIAToolbox: find the tissue, then embed each 224 px tile at 0.5 µm/px.

python benchmarks/speed/peers.py SLIDE --lazyslide PYTHON --tiatoolbox PYTHON [--encoder E] [--rounds 3] [--device cuda]

Each PYTHON is that of an environment with the peer in it. All use the same encoder, which timm must load from its Hub
id alone. Imports and loading it are not timed. The peers are tuned: half precision, small batches and, for LazySlide, a
process that reads ahead. The tools take turns, so that a machine's changing load falls on all alike.
"""

import argparse
import functools
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from napari_wsi_trust.encoder.backbone import resolve_encoder
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.features.embed import embed_slide
from napari_wsi_trust.features.feature_files import read_bag

PEERS = ("lazyslide", "tiatoolbox")
OURS = "wsi-trust"


def time_ours(slide: Path, encoder: Encoder) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as folder:
        unseen = Path(shutil.copy(slide, folder))  # The feature store would answer a second round from memory.
        started = time.perf_counter()
        written = embed_slide(unseen, Path(folder), encoder, 0.5, None)
        seconds = time.perf_counter() - started
        return len(read_bag(written).features), seconds


def time_peer(slide: Path, peer: str, python: Path, encoder: Encoder) -> tuple[int, float]:
    command = [python, Path(__file__).with_name("peer_job.py"), peer, slide, encoder.spec.source, encoder.device.type]
    tiles, seconds = json.loads(subprocess.check_output(command))
    return tiles, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slide", type=Path)
    for peer in PEERS:
        parser.add_argument(f"--{peer}", type=Path, metavar="PYTHON")
    parser.add_argument("--encoder", default="dinov2")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    os.environ["WSI_TRUST_CACHE_GB"] = "0"
    encoder = Encoder(resolve_encoder(options.encoder), options.device)
    print(f"{OURS} computes in {encoder.arithmetic} on {encoder.device_name}")
    jobs = {OURS: functools.partial(time_ours, options.slide, encoder)}
    for peer in PEERS:
        if python := getattr(options, peer):
            jobs[peer] = functools.partial(time_peer, options.slide, peer, python, encoder)

    rates: dict[str, list[float]] = {name: [] for name in jobs}
    for name, job in list(jobs.items()) * options.rounds:
        tiles, seconds = job()
        rates[name].append(tiles / seconds)
        print(f"{name}: {tiles} tiles in {seconds:.1f} s, {rates[name][-1]:.1f} a second", flush=True)
    ours = statistics.median(rates.pop(OURS))
    print(f"Median: {ours:.1f} tiles a second")
    for peer, theirs in rates.items():
        print(f"  {ours / statistics.median(theirs):.2f} times {peer}'s {statistics.median(theirs):.1f}")


if __name__ == "__main__":
    main()
