"""Time encoders on one core, beside the same network as a tuned peer runs it, and compare them with float32.

python benchmarks/speed/encoders.py SLIDES [--encoders E...] [--shapes S...] [--blocks 4] [--isa avx2]

Tiles are drawn from each slide in the folder SLIDES. The shapes have random weights and only their first blocks, so
they show speed alone. The peer's way is batches of 8 under autocast, or in float32 where that is faster. Times are
CPU time, and leave out reading the tiles. `--isa` restricts torch to the instructions of an older CPU.
"""

import argparse
import json
import os
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

# By oneDNN's name for them, and torch's and MKL's.
OLDER_CPUS = {"avx512_core_vnni": ("avx512", "AVX512_E1"), "avx2_vnni": ("avx2", "AVX2_E1"), "avx2": ("avx2", "AVX2")}
_VIT = {"model_type": "vit", "patch_size": 16, "image_size": 224}
_DINOV2 = {"model_type": "dinov2", "patch_size": 14, "image_size": 224}
_GATED = _DINOV2 | {"model_type": "dinov2_with_registers", "use_swiglu_ffn": True}
SHAPES = {
    "kaiko": _VIT | {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 6},
    "uni": _DINOV2 | {"patch_size": 16, "hidden_size": 1024, "num_attention_heads": 16},
    "virchow2": _GATED | {"hidden_size": 1280, "num_attention_heads": 16},
    "h-optimus-0": _GATED | {"hidden_size": 1536, "num_attention_heads": 24},
}
TIMED_TILES = 8


def real_tiles(folder: Path, per_slide: int):
    """[tiles, y, x, RGB] at 0.5 µm/px, or at 1 where a scan is coarser."""
    import numpy as np
    import torch

    from napari_wsi_trust.slide.geometry import Grid
    from napari_wsi_trust.slide.slide import Slide
    from napari_wsi_trust.slide.tissue.mask import find_tissue

    tiles = []
    for path in sorted(folder.glob("*.tif*")):
        with Slide(path) as slide:
            mpp = slide.mpp(None)
            step_px = 224 * (0.5 if mpp < 0.6 else 1) / mpp
            box = slide.bounds
            grid = Grid(box.x, box.y, step_px, int(box.height // step_px), int(box.width // step_px))
            with_tissue = np.flatnonzero(find_tissue(slide, mpp).shares(grid) > 0.2).tolist()
            drawn = random.Random(0).sample(with_tissue, min(per_slide, len(with_tissue)))
            tiles += [slide.read(grid.box(tile), 224, 224) for tile in drawn]
    return torch.from_numpy(np.array(tiles))


def least_seconds(*works: Callable[[], object]) -> list[float]:
    """They take turns, so that a changing load falls on all alike."""
    times: list[list[float]] = [[] for _ in works]
    for work, taken in list(zip(works, times, strict=True)) * 3:
        started = time.process_time()
        work()
        taken.append(time.process_time() - started)
    return [min(taken) for taken in times]


def report(label: str, spec, tiles, *, is_trained: bool) -> None:
    import torch

    from napari_wsi_trust.encoder.encoder import Encoder

    loading = []
    for _ in range(2):
        started = time.process_time()
        ours = Encoder(spec, "cpu")
        loading.append(time.process_time() - started)
    exact = Encoder(spec, "cpu", exact=True)
    tissue = torch.ones(len(tiles), spec.tokens_per_side, spec.tokens_per_side)
    batch = torch.randn(TIMED_TILES, 3, spec.field_px, spec.field_px)

    def as_a_peer() -> None:
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=ours.precision == torch.bfloat16):
            exact.network.forward_features(batch)

    # A whole tile's feature skips most of the last block, which would flatter a network of only a few.
    timed_per_side = 1 if is_trained else 4
    timed = tiles[:TIMED_TILES], tissue[:TIMED_TILES], timed_per_side
    seconds, peer_seconds = least_seconds(lambda: ours.embed(*timed), as_a_peer)
    print(f"{label}, in {ours.arithmetic}: loads in {loading[0]:.1f} s, and again in {loading[1]:.1f} s")
    print(f"  {TIMED_TILES / seconds:.1f} tiles a second, {peer_seconds / seconds:.2f} times the peer's", flush=True)
    for kind, per_side in {"whole tiles": 1, "squares": 4}.items() if is_trained else ():
        features = (encoder.embed(tiles, tissue, per_side).squares.float() for encoder in (ours, exact))
        cosines = torch.cosine_similarity(*features, dim=-1)
        print(f"  cosine of {kind}: mean {cosines.mean():.4f}, least {cosines.min():.4f}", end=", ")
        print(f"{int((cosines < 0.99).sum())} of {cosines.numel()} under 0.99", flush=True)


def report_shape(name: str, blocks: int, tiles) -> None:
    from napari_wsi_trust.encoder import backbone, transformers_format
    from napari_wsi_trust.encoder.spec import TRANSFORMERS_VIT, EncoderSpec

    config = SHAPES[name] | {"num_hidden_layers": blocks}
    spec = EncoderSpec(
        name=name,
        source="",
        architecture=TRANSFORMERS_VIT,
        options=transformers_format.stated_shape(config),
        revision=json.dumps(config),
        weights_file="",
        tokens_per_side=224 // config["patch_size"],
    )
    with mock.patch.object(backbone, "load", lambda *_: backbone.build(spec)):
        report(f"{blocks} blocks of {name}'s shape", spec, tiles, is_trained=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slides", type=Path)
    parser.add_argument("--encoders", nargs="*", default=["dinov2", "google/vit-base-patch16-224"])
    parser.add_argument("--shapes", nargs="*", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--blocks", type=int, default=4)
    parser.add_argument("--tiles-a-slide", type=int, default=2)
    parser.add_argument("--isa", choices=OLDER_CPUS)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    if options.isa:  # Each library reads its limit as it loads, so torch is imported only after this.
        os.environ["ONEDNN_MAX_CPU_ISA"] = options.isa
        os.environ["ATEN_CPU_CAPABILITY"], os.environ["MKL_ENABLE_INSTRUCTIONS"] = OLDER_CPUS[options.isa]
    import torch

    from napari_wsi_trust.encoder.backbone import resolve_encoder

    if options.isa:
        capabilities = {**torch.cpu.get_capabilities(), "avx512_bf16": False}
        torch.cpu.get_capabilities = lambda: capabilities
    tiles = real_tiles(options.slides, options.tiles_a_slide)
    with tempfile.TemporaryDirectory() as cache, mock.patch("platformdirs.user_cache_path", lambda _: Path(cache)):
        for name in options.encoders:
            report(name, resolve_encoder(name), tiles, is_trained=True)
        for name in options.shapes:
            report_shape(name, options.blocks, tiles)


if __name__ == "__main__":
    main()
