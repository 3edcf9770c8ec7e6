"""Tiles, regions and slides, on the real encoder. The tissues are the sample's dermis and epidermis."""

import json

import numpy as np
import pytest
import shapely
import torch
from cohorts import HEADER, epidermis, tile_rows, write_sheet
from PIL import Image
from slides import GLASS, dermis, write_tiff

from napari_wsi_trust import analyze
from napari_wsi_trust.cli import main
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.folder import load_model
from napari_wsi_trust.training.tiles.mosaic_bags import BagSampler

LAYERS = {"dermis": dermis, "epidermis": epidermis}


def train(sheet, name, *options):
    out = sheet.parent / name
    usual = ["--negative=none", "--device", "cpu", "--calibration-folds", "2"]
    assert main(["train", str(sheet), "--out", str(out), *usual, *options]) == 0
    return out


def named(model, folder, pixels, mpp=0.7):
    Image.fromarray(pixels).save(folder / "new.png")
    return analyze(folder / "new.png", model=model, mpp=mpp)


@pytest.fixture
def embedded(monkeypatch):
    """The sizes of the batches that reach the encoder."""
    batches, embed = [], Encoder.embed
    monkeypatch.setattr(
        Encoder, "embed", lambda self, pixels, *rest: batches.append(len(pixels)) or embed(self, pixels, *rest)
    )
    return batches


def slide_sheet(folder, width=1100, height=224):
    """One patient a term, so there is one fit."""
    for term, layer in LAYERS.items():
        write_tiff(folder / f"{term}.tiff", layer(width, height), mpp=1)
    return write_sheet(folder / "cohort.csv", [HEADER[:3], *([term, "skin", term] for term in LAYERS)])


def test_tiles_train_a_model_that_repeats_from_the_cache(tmp_path, embedded):
    sheet = write_sheet(tmp_path / "cohort.csv", [HEADER, *tile_rows(tmp_path)])
    model = train(sheet, "model", "--mosaics", "16", "--steps", "20")
    embedded.clear()
    assert load_model(model).digest == load_model(train(sheet, "again", "--mosaics", "16", "--steps", "20")).digest
    assert not embedded
    assert "6 patients could be held out, and a bound of 5% takes 45" in (model / "README.md").read_text("utf-8")
    for pixels, headline in (
        (dermis(1200, 400)[:, 800:], "No squamous epithelium found"),
        (epidermis(), "Squamous epithelium"),
    ):
        result = named(model, tmp_path, pixels)
        assert (result.headline, result.task_was_guessed) == (headline, False)
        assert result.reason_codes[-2:] == ("experimental_task", "not_validated")
    pixels = dermis(1344, 1120).copy()
    pixels[320:640, 480:800] = epidermis(320, 320)  # A fifteenth of the area, on the corners of four tiles.
    focal = named(model, tmp_path, pixels)
    assert focal.term == "squamous epithelium"
    [focus] = focal.foci
    outline = shapely.from_wkt(focus.outline_wkt)
    assert outline.contains(shapely.box(520, 360, 760, 600))
    assert outline.within(shapely.box(320, 160, 960, 800))
    assert focal.largest_focus_mm == focus.length_mm


def test_an_analysis_of_pixels_is_supported_at_the_lab_and_on_the_kind_that_backed_it(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number in range(40):
        term, layer = [("normal", dermis), ("carcinoma", epidermis)][number % 2]
        top, left = rng.integers(300, size=2)
        pixels = np.rot90(layer(560, 480)[top:, left:][:160, :160], number // 2) * rng.uniform(0.9, 1, 3)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{number}.png")
        rows.append([f"{number}.png", "skin", term, number, 0.7])
    sheet = write_sheet(tmp_path / "cohort.csv", [HEADER, *rows])
    model = train(sheet, "model", "--mosaics", "32", "--steps", "40", "--error-rate", "0.25")
    for pixels, term in ((dermis(560, 480)[305:465, 305:465], "normal"), (epidermis(160, 160), "carcinoma")):
        result = named(model, tmp_path, pixels)
        assert (result.term, result.status) == (term, "supported")
    assert "not_validated" in analyze(tmp_path / "new.png", model=model, mpp=0.7, site="elsewhere").reason_codes
    assert "not_validated" in named(model, tmp_path, epidermis(1600, 200)).reason_codes


def test_a_focus_is_learnt_from_the_terms_of_whole_slides(tmp_path):
    rows = []
    for number in range(4):
        pixels = np.roll(dermis(1344, 448), 100 * number, axis=1)
        if number % 2:
            pixels[:, 224 * number :][:, :448] = epidermis(448, 448)
        write_tiff(tmp_path / f"{number}.tiff", pixels, mpp=1)
        rows.append([f"{number}.tiff", "skin", ("normal", "carcinoma")[number % 2], number])
    model = train(write_sheet(tmp_path / "cohort.csv", [HEADER[:4], *rows]), "model", "--steps", "30")
    pixels = dermis(1344, 448).copy()
    assert named(model, tmp_path, pixels, mpp=1).term == "normal"
    pixels[:, 896:] = epidermis(448, 448)
    result = named(model, tmp_path, pixels, mpp=1)
    assert (result.term, result.patches[0].x >= 896, result.foci[0].x > 700) == ("carcinoma", True, True)


def test_two_regions_of_one_slide_train_a_longer_ladder(tmp_path):
    write_tiff(tmp_path / "a.tiff", np.hstack([dermis(800, 480), epidermis(800, 480)]), mpp=0.7)
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(x, 0, x + 790, 480).__geo_interface__,
            "properties": {"classification": term},
        }
        for x, term in zip((0, 810), LAYERS, strict=True)
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    sheet = write_sheet(tmp_path / "cohort.csv", [["slide", "task", "region"], ["a.tiff", "skin", "a.geojson"]])
    model = train(sheet, "model", "--mosaics", "8", "--steps", "20", "--ladder", "2,1,0.5")
    for term, layer in LAYERS.items():
        result = named(model, tmp_path, layer(320, 320))
        assert result.term == term
    assert [magnification.mpp for magnification in result.magnifications] == [2, 1, 0.5]
    assert {patch.mpp for patch in result.patches} == {1, 0.5}


def test_slides_are_embedded_only_where_the_branch_above_or_chance_chooses(tmp_path, embedded):
    model = train(slide_sheet(tmp_path, 2688, 1792), "model", "--steps", "20")
    survey_tiles, finest_tiles = 6, 96
    assert sum(embedded) < 2 * (survey_tiles + 0.6 * finest_tiles)
    assert [named(model, tmp_path, layer(896, 448), mpp=1).term for layer in LAYERS.values()] == list(LAYERS)


@pytest.mark.parametrize(("ladder", "last"), [("4,1", 7), ("thumbnail", 11)])
def test_fine_tuning_gives_each_magnification_its_own_last_block(tmp_path, ladder, last):
    sheet = slide_sheet(tmp_path, height=100)
    folder = train(sheet, "model", "--steps", "10", "--finetune", "1", "--ladder", ladder)
    model = load_model(folder)
    tuned, frozen = model.tuned, Encoder(model.config.trained_on, "cpu").last_blocks(1)
    assert set(tuned[0]) == set(tuned[1]) == set(frozen)
    survey, zoom, original = (weights[f"blocks.{last}.attn.qkv.weight"] for weights in (tuned[0], tuned[1], frozen))
    assert not any(torch.equal(*pair) for pair in ((survey, zoom), (survey, original), (zoom, original)))
    result = analyze(tmp_path / "dermis.tiff", model=folder, quick=True)
    assert np.nanstd(result.magnifications[0].attention_map) > 0
    if ladder == "thumbnail":
        assert result.magnifications[0].attention_map.shape == (16, 16)


def test_our_own_feature_files_train_a_model_that_reads_slides_alike(tmp_path, embedded):
    sheet = slide_sheet(tmp_path)
    embed = ["embed", str(tmp_path), "--out", str(tmp_path / "features"), "--tile-mpp", "1"]
    assert main(embed) == main(embed) == 0
    assert sum(embedded) == 10
    model = train(sheet, "model", "--steps", "40", "--slides", str(tmp_path / "features"))
    for term in LAYERS:
        of_file, of_slide = (analyze(path, model=model) for path in tmp_path.rglob(f"{term}.*"))
        assert of_file.term == term
        assert of_file.probabilities == pytest.approx(of_slide.probabilities, abs=0.02)
        assert not any("blurred" in reason for reason in (*of_file.reasons, *of_slide.reasons))
    assert main([*embed, "--mpp", "0.9"]) == main([*embed, "--encoder", "dinov2-middle"]) == 1


def test_tiles_and_slides_train_one_task_together(tmp_path):
    rows = [
        [name, "skin", "dermis" if term == "normal" else "epidermis", who, mpp]
        for name, _, term, who, mpp in tile_rows(tmp_path)
    ]
    slide_sheet(tmp_path)
    sheet = write_sheet(
        tmp_path / "cohort.csv", [HEADER, *rows[:2], *rows[-2:], *([t, "skin", t, t, ""] for t in LAYERS)]
    )
    model = train(sheet, "model", "--mosaics", "4", "--steps", "10", "--ladder", "2,1")
    assert "| skin | dermis | 3 |" in (model / "README.md").read_text(encoding="utf-8")


def test_coarse_tiles_beside_sharp_slides_are_refused(tmp_path, capsys):
    slide_sheet(tmp_path)
    tiles = [[name, "skin", term, "", 4] for (name, *_), term in zip(tile_rows(tmp_path)[::6], LAYERS, strict=True)]
    sheet = write_sheet(tmp_path / "cohort.csv", [HEADER, *tiles, *([t, "skin", t, "", ""] for t in LAYERS)])
    assert main(["train", str(sheet), "--out", str(tmp_path / "model")]) == 1
    assert "dermis has only coarse images" in capsys.readouterr().err


def test_every_slide_without_tissue_is_listed(tmp_path, capsys):
    sheet = slide_sheet(tmp_path)
    for term in LAYERS:
        write_tiff(tmp_path / f"{term}.tiff", np.full((224, 1100, 3), GLASS, np.uint8), mpp=1)
    assert main(["train", str(sheet), "--out", str(tmp_path / "model"), "--negative=none"]) == 1
    assert capsys.readouterr().err.count("No tissue was found") == 2


def test_a_negative_bag_holds_no_finding_and_a_finding_may_be_rare():
    labels, rng = torch.tensor([0, 1, 2, -1] * 10), np.random.default_rng(0)
    sampler, shares = BagSampler(labels, [1]), []
    for _ in range(50):
        for bag, term in zip(*sampler.draw(64, 64, rng), strict=True):
            assert {int(term)} <= set(labels[bag].tolist()) <= {int(term), 1}
            shares.append(float((labels[bag] == term).float().mean()))
    assert min(shares) < 0.05
