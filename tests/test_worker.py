import pickle
import subprocess
import sys

import pytest

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.messages import Preload
from napari_wsi_trust.pipes import LENGTH_BYTES
from napari_wsi_trust.worker import Worker


@pytest.mark.parametrize("cached", [None, "model.safetensors"])
def test_preloading_finds_the_tissue_and_loads_only_an_encoder_that_needs_no_download(monkeypatch, cached):
    done, answers = [], []
    monkeypatch.setattr("napari_wsi_trust.encoder.download.on_disk", lambda *_, **__: cached)
    monkeypatch.setattr("napari_wsi_trust.analysis.pipeline.Analyzer", lambda *_: done.append("model"))
    monkeypatch.setattr("napari_wsi_trust.features.store.SlideStore.tissue", lambda *_: done.append("tissue"))
    wanted = Preload(STARTER_MODEL, "cpu", (SAMPLE_SLIDE, 0.5))
    Worker(answers.append).answer(wanted)
    assert (done, answers) == (["model", "tissue"] if cached else ["tissue"], [wanted])


def test_a_preload_that_fails_says_nothing(tmp_path):
    answers, wanted = [], Preload(tmp_path, "cpu")
    Worker(answers.append).answer(wanted)
    assert answers == [wanted]


def test_the_worker_starts_with_no_standard_error_as_under_pythonw():
    start = "import sys; sys.stderr = None; from napari_wsi_trust.worker import main; main()"
    sent = subprocess.run([sys.executable, "-c", start], input=b"", stdout=subprocess.PIPE, check=True).stdout
    assert "cpu" in pickle.loads(sent[LENGTH_BYTES:]).names
