"""One peer's side of benchmarks/speed/peers.py. It runs under the peer's own Python, and prints its figures as JSON."""

import contextlib
import json
import sys
import time

import timm
import torch

TILE_PX, TILE_MPP, BATCH_TILES = 224, 0.5, 8


def lazyslide_tiles(path, network, prepare, device, half):
    import lazyslide

    def job():
        slide = lazyslide.open_wsi(path, store=None)
        lazyslide.pp.find_tissues(slide)
        lazyslide.pp.tile_tissues(slide, TILE_PX, mpp=TILE_MPP)
        batches = {"batch_size": BATCH_TILES, "num_workers": 1} if device == "cpu" else {"num_workers": 8}
        features = lazyslide.tl.feature_extraction(
            slide,
            network,
            model_name="dinov2",
            transform=prepare,
            device=device,
            amp=True,
            autocast_dtype=half,
            pbar=False,
            return_features=True,
            **batches,
        )
        return len(features)

    return job


def tiatoolbox_tiles(path, network, prepare, device, half):
    from tiatoolbox.tools.patchextraction import get_patch_extractor

    def job():
        where = {"input_mask": "otsu", "min_mask_ratio": 0.5, "resolution": TILE_MPP, "units": "mpp"}
        tiles = get_patch_extractor("slidingwindow", input_img=path, patch_size=TILE_PX, **where)
        loader = torch.utils.data.DataLoader(tiles, BATCH_TILES, collate_fn=lambda some: list(map(prepare, some)))
        with torch.inference_mode(), torch.autocast(device, half):
            return len(torch.cat([network(torch.stack(batch).to(device)).cpu() for batch in loader]))

    return job


def main() -> None:
    peer, path, encoder, device = sys.argv[1:]
    network = timm.create_model(f"hf-hub:{encoder}", pretrained=True, num_classes=0, img_size=TILE_PX).eval().to(device)
    mean, std = (255 * torch.tensor(network.pretrained_cfg[name]) for name in ("mean", "std"))

    def prepare(tile):
        return ((torch.tensor(tile) - mean) / std).movedim(-1, 0)

    with contextlib.redirect_stdout(sys.stderr):
        half = torch.bfloat16 if device == "cpu" else torch.float16
        job = {"lazyslide": lazyslide_tiles, "tiatoolbox": tiatoolbox_tiles}[peer](path, network, prepare, device, half)
        started = time.perf_counter()
        tiles = job()
    print(json.dumps([tiles, time.perf_counter() - started]))


if __name__ == "__main__":
    main()
