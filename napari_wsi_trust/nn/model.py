"""The model folder: JSON, safetensors and a card. Nothing is unpickled."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import atomic
from napari_wsi_trust.nn.config import CONFIG_FILE, ModelConfig, read_config
from napari_wsi_trust.nn.ladder import Ladder
from napari_wsi_trust.nn.network import Network

WEIGHTS_FILE = "weights.safetensors"
CARD_FILE = "README.md"


@dataclass(frozen=True)
class Model:
    name: str
    #: Changes with any weight or setting.
    digest: str
    config: ModelConfig
    ladder: Ladder
    network: Network


def load_model(folder: Path) -> Model:
    config = read_config(folder)
    weights = (folder / WEIGHTS_FILE).read_bytes()
    task_terms = [task.terms for task in config.tasks]
    network = Network(config.encoder.features, len(config.ladder), task_terms, config.branch, config.mecformer)
    try:
        network.load_state_dict(load(weights))
    except (SafetensorError, RuntimeError) as error:
        raise TrustError(f"The weights in {folder} are damaged or belong to another model; restore them.") from error
    digest = hashlib.sha256(weights + config.model_dump_json().encode()).hexdigest()[:12]
    return Model(folder.resolve().name, digest, config, Ladder(config.ladder), network.eval().requires_grad_(False))


def require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TrustError(f"{folder} already exists; choose a new folder, or remove it first.")


def save_model(folder: Path, config: ModelConfig, network: Network, card: str) -> None:
    require_free(folder)
    with atomic(folder.resolve()) as scratch:
        scratch.mkdir()
        (scratch / CONFIG_FILE).write_text(config.model_dump_json(indent=2) + "\n", encoding="utf-8")
        (scratch / WEIGHTS_FILE).write_bytes(save({k: v.contiguous() for k, v in network.state_dict().items()}))
        (scratch / CARD_FILE).write_text(card, encoding="utf-8")
        if folder.exists():
            folder.rmdir()  # Windows cannot rename onto an empty folder.
