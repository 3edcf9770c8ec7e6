import pytest

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.messages import Preload
from napari_wsi_trust.worker import Worker


@pytest.mark.parametrize("cached", [None, "model.safetensors"])
def test_preloading_finds_the_tissue_and_loads_only_an_encoder_that_needs_no_download(monkeypatch, cached):
    done, answers = [], []
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: cached)
    monkeypatch.setattr("napari_wsi_trust.analysis.pipeline.Analyzer", lambda *_: done.append("model"))
    monkeypatch.setattr("napari_wsi_trust.features.store.SlideStore.tissue", lambda *_: done.append("tissue"))
    wanted = Preload(STARTER_MODEL, "cpu", (SAMPLE_SLIDE, 0.5))
    Worker(answers.append).answer(wanted)
    assert (done, answers) == (["model", "tissue"] if cached else ["tissue"], [wanted])


def test_a_preload_that_fails_says_nothing(tmp_path):
    answers, wanted = [], Preload(tmp_path, "cpu")
    Worker(answers.append).answer(wanted)
    assert answers == [wanted]
