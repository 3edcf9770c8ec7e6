"""Compare our reading of checkpoints in the Transformers format with that library's own. It must be installed.

python benchmarks/accuracy/transformers_checkpoints.py [HUB_ID...]

A small DINOv2 with SwiGLU, which is Midnight's kind, is also made with random weights and saved by that library.
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch
import transformers

from napari_wsi_trust.encoder import backbone
from napari_wsi_trust.encoder.int8.calibration import calibration_pixels

CHECKPOINTS = ["facebook/dinov2-small", "facebook/dinov2-with-registers-small", "google/vit-base-patch16-224"]


def compare(source: str, label: str) -> None:
    spec = backbone.resolve_encoder(source)
    scaled = calibration_pixels(spec.field_px) / 255
    pixels = ((scaled - torch.tensor(spec.mean)) / torch.tensor(spec.std)).permute(0, 3, 1, 2)
    ours = backbone.load(spec).forward_features(pixels)
    theirs = transformers.AutoModel.from_pretrained(source, use_kernels=False).eval()(pixels).last_hidden_state
    print(f"{label}: largest difference {(ours - theirs).abs().max():.1e}, in tokens of up to {theirs.abs().max():.0f}")


def save_with_swiglu(folder: str) -> None:
    sizes = {"hidden_size": 96, "num_hidden_layers": 2, "num_attention_heads": 3, "image_size": 518}
    network = transformers.Dinov2Model(transformers.Dinov2Config(use_swiglu_ffn=True, **sizes))
    for weight in network.parameters():
        weight.normal_(std=0.3)
    network.save_pretrained(folder)
    preprocessor = {"crop_size": 224, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(preprocessor))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoints", nargs="*", default=CHECKPOINTS)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    for source in parser.parse_args().checkpoints:
        compare(source, source)
    with tempfile.TemporaryDirectory() as folder:
        save_with_swiglu(folder)
        compare(folder, "SwiGLU, with random weights")


if __name__ == "__main__":
    main()
