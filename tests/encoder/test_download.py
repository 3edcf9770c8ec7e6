"""Fetching an encoder, from servers that each test runs on this machine."""

import errno
import json
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import huggingface_hub as hub
import pytest
from tqdm import tqdm

from napari_wsi_trust import TrustError
from napari_wsi_trust.encoder.backbone import resolve_encoder
from napari_wsi_trust.encoder.download import fetch

COMMIT = "a" * 40


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Start a server that answers all requests alike, make it the Hub, and return its address."""

    def start(status, headers=(), body=b"", scheme="http"):
        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                self.send_response(status)
                for header in {"Content-Length": len(body), **dict(headers)}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body if self.command == "GET" else b"")

            do_HEAD = do_GET = do_CONNECT = answer

        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        address = f"127.0.0.1:{server.server_port}"
        files = f"{scheme}://{address}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        return f"http://{address}"

    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    hub.close_session()  # A session reads the proxy settings once.
    with ExitStack() as stack:
        yield start
    hub.close_session()


def test_a_file_is_downloaded_once_with_progress(serve):
    serve(200, {"X-Repo-Commit": COMMIT, "ETag": "e"}, b"weights")
    reports = []
    path = fetch("lab/encoder", "model.safetensors", on_progress=lambda *report: reports.append(report))
    assert (path.read_bytes(), reports[-1]) == (b"weights", (7, 7))
    serve(403)
    assert fetch("lab/encoder", "model.safetensors") == path


def test_a_gated_encoder_says_how_to_get_access(serve):
    serve(401, {"X-Error-Code": "GatedRepo"})
    with pytest.raises(TrustError, match=r"UNI is gated; accept its terms.*hf auth login"):
        resolve_encoder("UNI")


def test_a_proxy_that_refuses_is_named(serve, monkeypatch):
    monkeypatch.setenv("https_proxy", serve(407, scheme="https"))
    with pytest.raises(TrustError, match=r"proxy refused \(407.*HTTPS_PROXY"):
        fetch("lab/encoder", "config.json")


def test_a_network_that_blocks_the_hub_is_not_called_offline(serve):
    serve(403)
    with pytest.raises(TrustError, match="error 403"):
        fetch("lab/encoder", "config.json")


def test_an_untrusted_certificate_is_named_without_retries(serve, monkeypatch):
    def handshake(*_, **__):
        raise ssl.SSLCertVerificationError(1, "[SSL: CERTIFICATE_VERIFY_FAILED] self-signed certificate in chain")

    serve(200, scheme="https")
    monkeypatch.setattr(ssl.SSLContext, "wrap_socket", handshake)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_, **__: pytest.fail("It would try again and again."))
    with pytest.raises(TrustError, match=r"certificate is not trusted.*SSL_CERT_FILE"):
        fetch("lab/encoder", "config.json")


def test_a_full_disk_is_named(serve, monkeypatch):
    def download(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    serve(200)
    monkeypatch.setattr(hub, "hf_hub_download", download)
    with pytest.raises(TrustError, match=r"No space left.*HF_HOME"):
        fetch("lab/encoder", "config.json")


def test_an_encoder_cached_with_bin_weights_alone_works_offline(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    serve(200)
    repository = tmp_path / "models--MahmoodLab--UNI"
    (snapshot := repository / "snapshots" / COMMIT).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    (snapshot / "config.json").write_text(json.dumps({"architecture": "vit_large_patch16_224"}))
    with pytest.raises(TrustError, match="HF_HUB_OFFLINE"):
        resolve_encoder("uni")
    (snapshot / "pytorch_model.bin").touch()
    spec = resolve_encoder("uni")
    assert (spec.weights_file, spec.revision) == ("pytorch_model.bin", COMMIT)


def test_the_two_bars_of_xet_make_one_that_only_advances(serve, monkeypatch):
    xet = pytest.importorskip("huggingface_hub.utils._xet_progress_reporting")
    rates = {"total_bytes_completion_rate": None, "total_transfer_bytes_completion_rate": None}

    def download(*_, tqdm_class, **__):
        options = {"reconstruction_desc": "", "total": 100, "log_level": 0, "tqdm_class": tqdm_class}
        with xet.XetDownloadProgressReporter(**options) as reporter:
            for written, received in [(0, 30), (10, 60), (50, 104), (100, 104)]:
                done = {"total_bytes_completed": written, "total_transfer_bytes_completed": received}
                reporter.update_progress(SimpleNamespace(total_bytes=100, **done, **rates))
                for bar in (reporter.transfer_bar, reporter.reconstruction_bar):
                    tqdm.refresh(bar)
        return "weights"

    serve(200)
    monkeypatch.setattr(hub, "hf_hub_download", download)
    reports = []
    fetch("lab/encoder", "model.safetensors", on_progress=lambda *report: reports.append(report))
    assert reports == sorted(reports)
    assert set(reports) == {(0, 100), (30, 100), (60, 100), (100, 100)}
