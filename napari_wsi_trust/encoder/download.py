"""The project's only use of the network: fetching an encoder's files, once."""

import io
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError, RepositoryNotFoundError
from huggingface_hub.utils import logging as hub_logging
from tqdm import tqdm

from napari_wsi_trust.errors import TrustError

#: Called with the bytes done and the bytes in all.
DownloadProgress = Callable[[int, int], None]


def fetch(source: str, name: str, revision: str = "main", on_progress: DownloadProgress | None = None) -> Path | None:
    """The path of a file of a folder or a Hub repository, or None if it has none by that name.

    Without `on_progress` a download shows a bar on standard error.
    """
    if Path(source).is_absolute():
        return Path(source, name) if Path(source, name).is_file() else None
    if (cached := try_to_load_from_cache(source, name, revision=revision)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    hub_logging.set_verbosity(logging.ERROR)  # It would log every retry above our one sentence.
    try:
        bar = _reporting_bar(on_progress) if on_progress else None
        return Path(hf_hub_download(source, name, revision=revision, tqdm_class=bar))
    except RemoteEntryNotFoundError:
        return None
    except GatedRepoError as error:
        raise TrustError(
            f"The encoder {source} is gated; accept its terms at https://huggingface.co/{source}, "
            "run `hf auth login` with a token of that account, and try again."
        ) from error
    except RepositoryNotFoundError as error:
        raise TrustError(
            f"The Hugging Face Hub has no encoder {source}; check the name or, if it is private, run `hf auth login`."
        ) from error
    except Exception as error:  # The Hub client lets its HTTP library's errors through.
        raise TrustError(
            f"The encoder {source} could not be downloaded from the Hugging Face Hub; "
            "connect to the internet for this first use, check that the disk has room, and try again."
        ) from error


def _reporting_bar(on_progress: DownloadProgress) -> type[tqdm]:
    class ReportingBar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

        def display(self, *_: Any, **__: Any) -> None:
            on_progress(int(self.n), int(self.total or 0))

    return ReportingBar
