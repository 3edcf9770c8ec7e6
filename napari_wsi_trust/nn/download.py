"""The project's only use of the network: fetching an encoder's weights, once."""

import io
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils import logging as hub_logging
from tqdm import tqdm

from napari_wsi_trust.errors import TrustError

WEIGHTS_FILE = "model.safetensors"

#: Called with the bytes done and the bytes in all.
DownloadProgress = Callable[[int, int], None]


def fetch_weights(hub_id: str, revision: str, on_progress: DownloadProgress | None = None) -> Path:
    """The weights' path in the Hub cache. Without `on_progress` a download shows a bar on standard error."""
    cached = try_to_load_from_cache(hub_id, WEIGHTS_FILE, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    hub_logging.set_verbosity(logging.ERROR)  # It would log every retry above our one sentence.
    try:
        bar = _reporting_bar(on_progress) if on_progress else None
        return Path(hf_hub_download(hub_id, WEIGHTS_FILE, revision=revision, tqdm_class=bar))
    except Exception as error:  # The Hub client lets its HTTP library's errors through.
        raise TrustError(
            f"The encoder {hub_id} could not be downloaded from the Hugging Face Hub; "
            "connect to the internet for this first use, check that the disk has room, and try again."
        ) from error


def _reporting_bar(on_progress: DownloadProgress) -> type[tqdm]:
    class ReportingBar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

        def display(self, *_: Any, **__: Any) -> None:
            on_progress(int(self.n), int(self.total or 0))

    return ReportingBar
