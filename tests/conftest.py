import huggingface_hub.constants
import pytest
from hypothesis import settings
from slides import plant, write_leica

import napari_wsi_trust

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platformdirs.user_cache_path", lambda _name: folder)
        # For the processes that a test starts, which must still find the encoder.
        patch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def own_data(tmp_path_factory):
    """Each test starts with no reviews, and never sees the user's."""
    folder = tmp_path_factory.mktemp("data") / "napari-wsi-trust"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platformdirs.user_data_path", lambda _name: folder)
        patch.setenv("XDG_DATA_HOME", str(folder.parent))  # For the processes that a test starts.
        yield folder


@pytest.fixture(scope="session")
def planted_slide(tmp_path_factory):
    """Glass with one planted piece of tissue, scanned away from the slide's corner."""
    return write_leica(tmp_path_factory.mktemp("slides") / "planted é.scn", plant())


@pytest.fixture(scope="session")
def planted_result(planted_slide):
    return napari_wsi_trust.analyze(planted_slide, task="colon")
