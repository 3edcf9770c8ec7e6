"""What lies in the user's own folders is theirs alone."""

import os
import stat

import pytest

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.files import cache_folder, data_folder, write_text
from napari_wsi_trust.result.review import Review, review_files, save_review

pytestmark = pytest.mark.skipif(os.name != "posix", reason="elsewhere the user's profile is private")


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def test_reviews_and_caches_are_private_and_exports_are_not(tmp_path):
    save_review(SAMPLE_SLIDE, Review("benign"))
    write_text(cache_folder() / "entry", "features")
    write_text(tmp_path / "export", "for a colleague")
    assert [mode_of(path) for path in (data_folder(), cache_folder())] == [0o700, 0o700]
    assert [mode_of(path) for path in (*review_files(), cache_folder() / "entry")] == [0o600, 0o600]
    assert mode_of(tmp_path / "export") == 0o644


def test_a_folder_that_an_earlier_release_left_open_is_closed(own_data):
    own_data.mkdir(0o755)
    assert mode_of(data_folder()) == 0o700
