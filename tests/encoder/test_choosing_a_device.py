"""Graphics cards that cannot be used, failing as torch's source has them fail."""

import warnings

import pytest
import torch

from napari_wsi_trust.cli import main
from napari_wsi_trust.encoder import devices
from napari_wsi_trust.encoder.devices import choose_device, find_devices
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import DINOV2_MIDDLE
from napari_wsi_trust.errors import TrustError

OLD_DRIVER = RuntimeError("The NVIDIA driver on your system is too old (found version 12020). Please update your GPU")
OLD_CARD = RuntimeError("CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors")
FULL = RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported")
DEFERRED = torch.cuda.DeferredCudaCallError("CUDA call failed lazily\n\nCUDA call was originally invoked at")


@pytest.fixture
def cards(monkeypatch):
    """Install a card for each error given. None is a card that works."""
    devices._say_once.cache_clear()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)

    def install(*errors):
        def name(device):
            if errors[torch.device(device).index] in (OLD_DRIVER, DEFERRED):
                raise errors[torch.device(device).index]
            return "GeForce"

        def multiply(device):
            if error := errors[torch.device(device).index]:
                warnings.warn("Found GPU0 which is of compute capability 6.1.", stacklevel=1)
                raise error

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(torch.cuda, "get_device_name", name)
        monkeypatch.setattr(devices, "_multiply_on", multiply)

    return install


@pytest.mark.parametrize(
    ("error", "words"),
    [(OLD_DRIVER, "update the driver"), (OLD_CARD, "its generation"), (FULL, "memory is full"), (DEFERRED, "lazily")],
)
def test_a_card_that_fails_gives_way_to_the_cpu_with_one_line(cards, caplog, recwarn, error, words):
    cards(error)
    assert choose_device("auto") == choose_device("auto") == (torch.device("cpu"), "CPU")
    [line] = caplog.text.splitlines()
    assert words in line and not recwarn
    names, note = find_devices()
    assert names == {"cpu": "CPU"} and words in note
    with pytest.raises(TrustError, match=words):
        choose_device("cuda")


def test_a_card_that_works_is_preferred_to_one_that_fails(cards, caplog):
    cards(OLD_CARD, None)
    assert choose_device("auto") == choose_device("cuda") == (torch.device("cuda:1"), "GeForce (CUDA)")
    assert find_devices() == ({"cuda:1": "GeForce (CUDA)", "cpu": "CPU"}, "")
    assert not caplog.text
    with pytest.raises(TrustError, match="choose auto, cuda:1 or cpu"):
        choose_device("cuda:2")


def test_the_trial_product_passes_on_a_device_that_works_and_notices_wrong_sums(monkeypatch):
    devices._multiply_on("cpu")
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda left, right: left * right)
    with pytest.raises(RuntimeError, match="came out wrong"):
        devices._multiply_on("cpu")


def test_choosing_the_cpu_never_touches_cuda(monkeypatch):
    for name in ("device_count", "is_available", "get_device_name", "_lazy_init"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: pytest.fail("CUDA was touched."))
    pixels = torch.zeros(1, 224, 224, 3, dtype=torch.uint8)
    assert Encoder(DINOV2_MIDDLE, "cpu").embed(pixels, torch.ones(1, 16, 16), 1).squares.isfinite().all()


@pytest.mark.parametrize("has_driver", [True, False])
def test_the_doctor_says_when_torch_lacks_cuda_beside_an_nvidia_card(cards, monkeypatch, capsys, has_driver):
    cards()
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr("shutil.which", lambda name: f"C:/Windows/System32/{name}.exe" if has_driver else None)
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert f"torch: {torch.__version__}" in printed and "Device in use: CPU" in printed
    assert ("built without CUDA" in printed) == ("built without CUDA" in find_devices()[1]) == has_driver
