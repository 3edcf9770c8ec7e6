"""The photograph of a slide's label. It may name the patient, so it is only ever for the screen."""

from pathlib import Path

import numpy as np
import openslide

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.parts import files_of
from napari_wsi_trust.slide.readers.source import Pixels
from napari_wsi_trust.slide.scenes import file_and_scene


def read_label(path: Path) -> Pixels:
    """The label's picture, or else the macro image of the whole glass, where some scanners keep it."""
    try:
        with openslide.OpenSlide(files_of(path)[0] if path.is_dir() else file_and_scene(path)[0]) as slide:
            for name in ("label", "macro"):
                if name in slide.associated_images:
                    return np.asarray(slide.associated_images[name].convert("RGB"))
    except openslide.OpenSlideUnsupportedFormatError:
        pass
    except openslide.OpenSlideError as error:
        raise TrustError(f"The label of {path.name} cannot be decoded; look at the glass slide.") from error
    raise TrustError(f"{path.name} holds no picture of its label that can be read; look at the glass slide.")
