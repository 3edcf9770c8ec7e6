"""Fetching an encoder's files from the Hugging Face Hub, once."""

import errno
import io
import logging
import ssl
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors
from tqdm import tqdm

from napari_wsi_trust.errors import TrustError

#: Called with the bytes done and the bytes in all.
DownloadProgress = Callable[[int, int], None]

ANSWER_SECONDS = 30


def on_disk(source: str, name: str, revision: str = "main") -> Path | None:
    """The path of a file of a folder or a Hub repository, if it needs no download."""
    if Path(source).is_absolute():
        return Path(source, name) if Path(source, name).is_file() else None
    cached = hub.try_to_load_from_cache(source, name, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def fetch(source: str, name: str, revision: str = "main", on_progress: DownloadProgress | None = None) -> Path | None:
    """The path of a file of a folder or a Hub repository, or None if it has none by that name.

    Without `on_progress` a download shows a bar on standard error.
    """
    # The cache also remembers which files a repository lacks.
    if Path(source).is_absolute() or hub.try_to_load_from_cache(source, name, revision=revision) is not None:
        return on_disk(source, name, revision)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # It would log every retry above our one sentence.
    try:
        # With no connection a download tries again for 23 seconds, and this fails at once.
        with suppress(hub_errors.HfHubHTTPError):
            hub.get_hf_file_metadata(hub.hf_hub_url(source, name, revision=revision), timeout=ANSWER_SECONDS)
        with _terminal_bar(name, is_shown=on_progress is None) as show:
            bars = _joined_bars(on_progress or show)
            return Path(hub.hf_hub_download(source, name, revision=revision, tqdm_class=bars))
    except hub_errors.RemoteEntryNotFoundError:
        return None
    except hub_errors.GatedRepoError as error:
        raise TrustError(
            f"The encoder {source} is gated; accept its terms at https://huggingface.co/{source}, "
            "run `hf auth login` with a token of that account, and try again."
        ) from error
    except hub_errors.RepositoryNotFoundError as error:
        raise TrustError(
            f"The Hugging Face Hub has no encoder {source}; check the name or, if it is private, run `hf auth login`."
        ) from error
    except Exception as error:  # The Hub client lets its HTTP library's errors through.
        raise TrustError(
            f"The encoder {source} could not be downloaded from the Hugging Face Hub{_remedy(error)}."
        ) from error


def _remedy(error: BaseException) -> str:
    """From the first cause that tells more than that the download failed."""
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                ", because its certificate is not trusted here, as on networks that inspect their traffic; "
                "set SSL_CERT_FILE to your institution's certificate file, and try again"
            )
        if type(cause).__name__ == "ProxyError":  # The Hub's releases differ in their HTTP library.
            return f", because the proxy refused ({cause}); check HTTPS_PROXY, or ask for huggingface.co to be allowed"
        if isinstance(cause, hub_errors.OfflineModeIsEnabled):
            return ", because HF_HUB_OFFLINE is set; unset it for this first use"
        if isinstance(cause, hub_errors.HfHubHTTPError):
            status = cause.response.status_code
            return f", which answered with error {status}; try again later, or ask whether your network blocks it"
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EROFS):
            return f" ({cause.strerror}); make room, or set HF_HOME to a folder on another disk"
    if urllib.request.getproxies().keys() & {"https", "all"}:
        return " through this computer's proxy; check the connection and HTTPS_PROXY, and try again"
    return "; connect to the internet for this first use or, if your network has a proxy, set HTTPS_PROXY"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


@contextmanager
def _terminal_bar(name: str, *, is_shown: bool) -> Iterator[DownloadProgress]:
    with tqdm(desc=name, unit="B", unit_scale=True, leave=False, disable=None if is_shown else True) as bar:

        def show(done_bytes: int, total_bytes: int) -> None:
            bar.total = total_bytes
            bar.update(done_bytes - bar.n)

        yield show


def _joined_bars(on_progress: DownloadProgress) -> type[tqdm]:
    """Xet makes two bars: of bytes written, whose total is the file's size, and then of bytes received, which leads."""
    bars: list[tqdm] = []

    class JoinedBar(tqdm):
        def __init__(self, **options: Any) -> None:
            bars.append(self)
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())

        def display(self, *_: Any, **__: Any) -> None:
            total_bytes = int(bars[0].total or 0)
            on_progress(min(int(max(bar.n for bar in bars)), total_bytes), total_bytes)

    return JoinedBar
