"""Masks and features are worked out once, kept within limits, and never mistaken for another's."""

import os
import shutil
import sys

import numpy as np
import pytest
import shapely
import torch
from slides import dermis, write_tiff

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import DINOV2_MIDDLE
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features import store
from napari_wsi_trust.features.tiling import Tiling
from napari_wsi_trust.slide.scope import Scope
from napari_wsi_trust.slide.slide import Slide


@pytest.fixture(scope="module")
def encoder():
    return Encoder(DINOV2_MIDDLE, "cpu")


@pytest.fixture
def slide(tmp_path):
    """Three tiles in a row, all tissue."""
    return write_tiff(tmp_path / "a.tiff", dermis(672, 224), mpp=1)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _name: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def embedded(monkeypatch):
    """The size of each batch that reaches an encoder."""
    embed = Encoder.embed
    counts = []
    monkeypatch.setattr(Encoder, "embed", lambda *args: counts.append(len(args[1])) or embed(*args))
    return counts


def features(path, encoder, **scope):
    with Slide(path) as slide:
        source = Tiling(slide, 1, (4, 1), [encoder] * 2, scope=Scope(**scope)).sources[-1]
        return source.gathered(np.flatnonzero(source.tile_tissue).tolist())[0]


def restart(monkeypatch):
    monkeypatch.setattr(store, "_memory", store._Memory())


def test_another_day_needs_neither_the_encoder_nor_a_new_mask(slide, encoder, embedded, monkeypatch):
    first = features(slide, encoder)
    with Slide(slide) as opened:
        found = store.find_tissue(opened, 1)
        restart(monkeypatch)
        monkeypatch.delattr(store, "find_tissue")
        np.testing.assert_equal(vars(store.SlideStore(opened).tissue(1)), vars(found))
    assert torch.equal(features(slide, encoder), first)
    assert embedded == [3]


def test_an_outline_costs_only_the_tiles_that_it_cuts(slide, encoder, embedded):
    whole = features(slide, encoder)
    cut = features(slide, encoder, struck_out_wkt=shapely.box(0, 0, 90, 224).wkt)
    assert torch.equal(cut[1:], whole[1:])
    assert not torch.equal(cut[0], whole[0])
    assert torch.equal(features(slide, encoder), whole)
    assert embedded == [3, 1]


def test_a_changed_file_and_tuned_weights_get_features_of_their_own(slide, encoder, embedded):
    frozen = features(slide, encoder)
    tuned = [encoder.variant({"norm.bias": torch.full((384,), bias)}, rolls_out=False) for bias in (1.0, 2.0, 1.0)]
    one, two, one_again = (features(slide, each) for each in tuned)
    assert (torch.equal(one, one_again), torch.equal(one, two)) == (True, False)
    write_tiff(slide, dermis(672, 224)[::-1].copy(), mpp=1)
    assert not torch.equal(features(slide, encoder), frozen)
    assert embedded == [3] * 4


@pytest.mark.parametrize("harm", ["cut short", "a file in the way"])
def test_a_harmed_store_costs_only_time(slide, encoder, cache, monkeypatch, harm):
    first = features(slide, encoder)
    restart(monkeypatch)
    for path in cache.rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-10])
    if harm == "a file in the way":
        shutil.rmtree(cache)
        cache.touch()
    assert torch.equal(features(slide, encoder), first)


def test_the_slides_used_longest_ago_go_first(tmp_path, cache):
    folders = []
    for day in range(3):
        with Slide(write_tiff(tmp_path / f"{day}.tiff", dermis(224, 224), mpp=1)) as slide:
            store.SlideStore(slide).tissue(1)
        folders += set(cache.glob("slides/*/")) - set(folders)
        os.utime(folders[-1], (day, day))
    with Slide(tmp_path / "0.tiff") as slide:
        store.SlideStore(slide)
    store.trim(sum(file.stat().st_size for file in cache.rglob("*.safetensors")) - 1)
    assert [folder.exists() for folder in folders] == [True, False, True]


def test_memory_is_bounded_and_the_disk_stands_behind_it(slide, encoder, embedded, cache, monkeypatch):
    monkeypatch.setattr(store, "MEMORY_LIMIT_BYTES", 1)
    restart(monkeypatch)
    assert torch.equal(features(slide, encoder), features(slide, encoder))
    assert (len(store._memory._entries), embedded) == (1, [3])
    assert sys.platform == "win32" or cache.stat().st_mode & 0o777 == 0o700


def test_a_limit_of_nothing_keeps_the_disk_clean(slide, encoder, embedded, cache, monkeypatch):
    monkeypatch.setenv("WSI_TRUST_CACHE_GB", "0")
    assert torch.equal(features(slide, encoder), features(slide, encoder))
    assert (list(cache.iterdir()), embedded) == ([], [3])
    monkeypatch.setenv("WSI_TRUST_CACHE_GB", "plenty")
    with pytest.raises(TrustError, match="number of gigabytes"):
        features(slide, encoder)
