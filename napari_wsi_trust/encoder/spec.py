"""What identifies an encoder and its features. Needs no torch."""

from typing import Literal

from pydantic import Field, JsonValue

from napari_wsi_trust.stored import Stored

Colour = tuple[float, float, float]
#: The architecture of checkpoints in the Transformers format. Any other is timm's.
TRANSFORMERS_VIT = "transformers_vit"


class EncoderRecipe(Stored):
    """How to build an encoder and feed it."""

    name: str
    #: A Hugging Face Hub id, or the absolute path of a folder.
    source: str
    architecture: str = Field(pattern=r"^\w+$")
    #: For `timm.create_model`, or the fields of a `VitShape`.
    options: dict[str, JsonValue] = Field(default_factory=dict)
    has_swiglu: bool = False
    has_conv_stem: bool = False
    #: How many of a ViT's blocks to run. None for all.
    first_blocks: int | None = None
    #: The feature of a whole tile.
    pooling: Literal["output", "class token", "class token and mean"] = "output"
    field_px: int = 224
    mean: Colour = (0.485, 0.456, 0.406)
    std: Colour = (0.229, 0.224, 0.225)


class EncoderSpec(EncoderRecipe):
    """All that decides the features. A model stores it, because equal width does not mean equal features."""

    #: The Hub's commit, or the SHA-256 of a folder's weights.
    revision: str
    weights_file: str
    tokens_per_side: int

    def __hash__(self) -> int:
        return hash(self.model_dump_json())
