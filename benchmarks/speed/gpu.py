"""Check a GPU's features, verdict and areas against the CPU's, then time it on a slide of 100 mm².

python benchmarks/speed/gpu.py [--device cuda] [--tissue IMAGE] [--task colon] [--rounds 3]

The slides are JPEG pyramids at 20x, paved with the sample or with IMAGE, which is taken to be at 0.5 µm/px. Each round
starts with nothing stored, and the encoder loaded. The exit status is 1 if the two devices disagree.
"""

import argparse
import functools
import io
import itertools
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely
import tifffile
import torch
from PIL import Image

from napari_wsi_trust.analysis.pipeline import Analyzer
from napari_wsi_trust.batch.measuring import measure_one
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import DINOV2, DINOV2_MIDDLE
from napari_wsi_trust.features.embed import embed_slide
from napari_wsi_trust.features.feature_files import read_bag
from napari_wsi_trust.files import SAMPLE_SLIDE, STARTER_MODEL
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.result.request import AnalysisRequest, Effort
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.training.teach import teach_from_sheet

MPP = 0.5
PAVER_PX = 2048
FILE_TILE_PX = 256
GLASS = 243
LEAST_COSINE = 0.999
LARGEST_PROBABILITY_GAP = 0.02
LARGEST_PERCENTAGE_GAP = 2


def paver(image: Path | None) -> Image.Image:
    """A square of tissue, which joins its neighbours without a seam."""
    with Slide(image or SAMPLE_SLIDE) as slide:
        top = 0 if image else slide.height // 2  # The sample's upper half is mostly glass.
        width = min(slide.width, PAVER_PX // 2)
        height = min(slide.height - top, PAVER_PX // 2)
        pixels = slide.read(Box(0, top, width, height), width, height)
    quarter = np.pad(pixels, ((0, PAVER_PX // 2 - height), (0, PAVER_PX // 2 - width), (0, 0)), "symmetric")
    return Image.fromarray(np.pad(quarter, ((0, PAVER_PX // 2), (0, PAVER_PX // 2), (0, 0)), "symmetric"))


def jpeg_tiles(square: Image.Image, pavers_a_side: int) -> list[bytes]:
    """One level's tiles in rows, with a paver's width of glass all round."""
    per_paver = square.width // FILE_TILE_PX

    @functools.cache
    def encoded(place: tuple[int, ...] | None) -> bytes:
        tile = Image.new("RGB", (FILE_TILE_PX, FILE_TILE_PX), (GLASS,) * 3)
        if place:
            tile.paste(square, (-place[1] * FILE_TILE_PX, -place[0] * FILE_TILE_PX))
        tile.save(stream := io.BytesIO(), "JPEG", quality=80)
        return stream.getvalue()

    tissue = range(per_paver, (pavers_a_side + 1) * per_paver)
    places = itertools.product(range((pavers_a_side + 2) * per_paver), repeat=2)
    return [encoded((y % per_paver, x % per_paver) if y in tissue and x in tissue else None) for y, x in places]


def write_slide(path: Path, square: Image.Image, pavers_a_side: int) -> Path:
    with tifffile.TiffWriter(path) as tiff:
        for factor in (1, 4, 8):
            side_px = (pavers_a_side + 2) * PAVER_PX // factor
            tiff.write(
                iter(jpeg_tiles(square.reduce(factor), pavers_a_side)),
                shape=(side_px, side_px, 3),
                dtype="uint8",
                tile=(FILE_TILE_PX, FILE_TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                resolution=(1e4 / MPP / factor,) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(factor > 1),
                metadata=None,
            )
    return path


def features_agree(square: Image.Image, device: str) -> bool:
    corners = itertools.product(range(0, 896, 224), repeat=2)
    pixels = torch.from_numpy(np.array([square.crop((x, y, x + 224, y + 224)) for x, y in corners]))
    least = []
    for spec, kind, per_side in [(DINOV2_MIDDLE, "squares", 4), (DINOV2_MIDDLE, "tokens", 16), (DINOV2, "tiles", 1)]:
        pair = Encoder(spec, device), Encoder(spec, "cpu", exact=True)
        features = (each.embed(pixels, torch.ones(len(pixels), 16, 16), per_side).squares.float() for each in pair)
        least.append(float(torch.cosine_similarity(*features, dim=-1).min()))
        print(f"Least cosine of {spec.name}'s {kind}, in {pair[0].arithmetic}: {least[-1]:.5f}")
    return min(least) >= LEAST_COSINE


def verdicts_agree(analyzer: Analyzer, slide: Path, request: AnalysisRequest) -> bool:
    exact = Analyzer(analyzer.model, "cpu")
    exact.encoders = analyzer.model.encoders(Encoder(analyzer.encoders[0].spec, "cpu", exact=True))
    found, expected = (each.analyze(slide, request) for each in (analyzer, exact))
    gap = max(abs(found.probabilities[term] - share) for term, share in expected.probabilities.items())
    print(f"Verdict: {found.term} ({found.status}), and on the CPU {expected.term} ({expected.status})", end="; ")
    print(f"probabilities within {gap:.4f}")
    return (found.term, found.status) == (expected.term, expected.status) and gap <= LARGEST_PROBABILITY_GAP


def timed(label: str, work: Callable[[], str], slide: Path, rounds: int) -> None:
    """`work` returns what else there is to say."""
    times = []
    for _ in range(rounds):
        os.utime(slide)  # The feature store now takes it for another slide.
        started = time.perf_counter()
        details = work()
        times.append(time.perf_counter() - started)
    each = ", ".join(f"{seconds:.2f}" for seconds in times)
    print(f"{label}: median {statistics.median(times):.2f} s ({each}); {details}", flush=True)


def analysis(analyzer: Analyzer, slide: Path, request: AnalysisRequest) -> str:
    results = [update.findings for update in analyzer.stream(slide, request) if isinstance(update.findings, Result)]
    return f"first verdict in {results[0].seconds:.2f} s; {results[-1].magnifications[-1].coverage:.0%} seen"


def embedding(encoder: Encoder, slide: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        return f"{len(read_bag(embed_slide(slide, Path(folder), encoder, MPP, None)).features)} tiles"


def teaching(slide: Path, device: str) -> str:
    """Teach two classes from a stroke of 0.1 mm each, in a new folder beside the slide."""
    strokes = []
    for name, left in {"one": PAVER_PX + 100, "other": PAVER_PX + 700}.items():
        outline = shapely.geometry.mapping(shapely.box(left, left, left + 200, left + 200))
        strokes.append({"type": "Feature", "geometry": outline, "properties": {"classification": {"name": name}}})
    slide.with_suffix(".geojson").write_text(json.dumps({"type": "FeatureCollection", "features": strokes}))
    slide.with_suffix(".csv").write_text(f"slide,region\n{slide.name},{slide.stem}.geojson\n")
    classifier = slide.with_suffix("")
    shutil.rmtree(classifier, ignore_errors=True)
    sheet = slide.with_suffix(".csv")
    classes = teach_from_sheet(sheet, classifier, encoder=DINOV2_MIDDLE.name, tile_mpp=1.0, device=device)
    return f"{len(classes)} classes"


def measuring(slide: Path, device: str) -> str:
    return f"{measure_one(slide, slide.with_suffix(''), device=device).tissue_mm2:.0f} mm² mapped and outlined"


def areas_agree(slide: Path, device: str) -> bool:
    teaching(slide, device)
    found, expected = (measure_one(slide, slide.with_suffix(""), device=each).percentages for each in (device, "cpu"))
    gap = max(abs(found[name] - percent) for name, percent in expected.items())
    print(f"Taught classes' shares of the tissue: within {gap:.2f} percentage points of the CPU's")
    return gap <= LARGEST_PERCENTAGE_GAP


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tissue", type=Path, metavar="IMAGE")
    parser.add_argument("--task", default="colon")
    parser.add_argument("--side-mm", type=int, default=10, help="of the timed slide's square of tissue")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ["WSI_TRUST_CACHE_GB"] = "0"
    started = time.perf_counter()
    analyzer = Analyzer(load_model(STARTER_MODEL), options.device)
    print(f"{analyzer.encoders[0].device_name}, {os.cpu_count()} CPU cores, torch {torch.__version__}", end="; ")
    print(f"the model loaded in {time.perf_counter() - started:.1f} s")
    request = AnalysisRequest(task=options.task, effort=Effort.THOROUGH, device=options.device)
    square = paver(options.tissue)
    with tempfile.TemporaryDirectory() as folder:
        small = write_slide(Path(folder, "small.tiff"), square, min(options.side_mm, 2))
        agreements = [
            features_agree(square, options.device),
            verdicts_agree(analyzer, small, request),
            areas_agree(small, options.device),
        ]
        slide = write_slide(Path(folder, "large.tiff"), square, options.side_mm)
        print(f"On {(options.side_mm * PAVER_PX * MPP / 1000) ** 2:.0f} mm²:")
        jobs = {
            "Analysis": functools.partial(analysis, analyzer, slide, request),
            "Embedding": functools.partial(embedding, Encoder(DINOV2, options.device), slide),
            "Teaching": functools.partial(teaching, slide, options.device),
            "Measuring": functools.partial(measuring, slide, options.device),
        }
        for label, work in jobs.items():
            timed(label, work, slide, options.rounds)
    print("The devices agree." if all(agreements) else "The devices disagree.")
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
