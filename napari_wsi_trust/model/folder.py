"""The model folder: JSON, safetensors and a card. Nothing is unpickled."""

from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import atomic
from napari_wsi_trust.model.config import CONFIG_FILE, ModelConfig, read_config
from napari_wsi_trust.model.digest import WEIGHTS_FILE, model_digest
from napari_wsi_trust.model.network import Network

CARD_FILE = "README.md"
TUNED_PREFIX = "encoders."


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    network: Network
    #: For each magnification that has any, the encoder's weights that were fine-tuned.
    tuned: dict[int, dict[str, Tensor]] = field(default_factory=dict)
    name: str = ""
    #: Of a saved model. It changes with any weight or setting.
    digest: str = ""

    def encoders(self, frozen: Encoder) -> list[Encoder]:
        """One for each magnification."""
        rolls_out = self.config.ladder == "thumbnail"
        return [
            frozen.variant(self.tuned.get(magnification, {}), rolls_out=rolls_out)
            for magnification in range(self.config.magnifications)
        ]


def load_model(folder: Path) -> Model:
    config = read_config(folder)
    content = (folder / WEIGHTS_FILE).read_bytes()
    network = Network(config)
    tuned = dict[int, dict[str, Tensor]]()
    try:
        weights = load(content)
        for key in [key for key in weights if key.startswith(TUNED_PREFIX)]:
            _, magnification, name = key.split(".", 2)
            tuned.setdefault(int(magnification), {})[name] = weights.pop(key)
        network.load_state_dict(weights)
    except (SafetensorError, RuntimeError, ValueError) as error:
        raise TrustError(f"The weights in {folder} are damaged or belong to another model; restore them.") from error
    digest = model_digest(folder)
    return Model(config, network.eval().requires_grad_(False), tuned, folder.resolve().name, digest)


def require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TrustError(f"{folder} already exists; choose a new folder, or remove it first.")


def save_model(folder: Path, model: Model, card: str) -> None:
    require_free(folder)
    tuned = {
        f"{TUNED_PREFIX}{magnification}.{name}": w
        for magnification, named in model.tuned.items()
        for name, w in named.items()
    }
    weights = {name: weight.contiguous() for name, weight in (model.network.state_dict() | tuned).items()}
    with atomic(folder.resolve()) as scratch:
        scratch.mkdir()
        (scratch / CONFIG_FILE).write_text(model.config.model_dump_json(indent=2) + "\n", encoding="utf-8")
        (scratch / WEIGHTS_FILE).write_bytes(save(weights))
        (scratch / CARD_FILE).write_text(card, encoding="utf-8")
        if folder.exists():
            folder.rmdir()  # Windows cannot rename onto an empty folder.
