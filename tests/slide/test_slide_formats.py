import multiprocessing
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from slides import (
    claim_size,
    corrupt_tile,
    dermis,
    empty_tiles,
    swapped_profile,
    write_dicom,
    write_ome,
    write_svs,
    write_tiff,
)

from napari_wsi_trust import ScaleError, TrustError, analyze
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.readers import plain
from napari_wsi_trust.slide.readers.formats import find_slides, fingerprint, is_for_us
from napari_wsi_trust.slide.slide import Slide

PIXELS = dermis(700, 524)
WHOLE = Box(0, 0, 700, 524)


@pytest.fixture(autouse=True)
def no_library_prints(capfd):
    yield
    assert capfd.readouterr().err == ""


def pixels_of(path, box=WHOLE, shrink=1, **options):
    with Slide(path) as slide:
        return slide.read(box, round(box.width / shrink), round(box.height / shrink), **options)


def difference(one, other):
    return np.abs(one.astype(int) - other).mean()


def saved(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def written(path, pixels, **options):
    tifffile.imwrite(path, pixels, **options)
    return path


def striped(path, compression, pixels=PIXELS, **options):
    return write_tiff(path, pixels, factors=[1], compression=compression, tile=None, **options)


def write_jpeg_2000(path, compression, pixels=PIXELS):
    return write_tiff(path, pixels, None, compression=compression, description="Aperio|MPP = 0.5", subfiletype=0)


LOSSLESS = {
    "tiled": lambda path: write_tiff(path, PIXELS),
    "one level": lambda path: write_tiff(path, PIXELS, factors=[1]),
    "one strip": lambda path: striped(path, None),
    "lzw strips": lambda path: striped(path, "lzw", rowsperstrip=7, predictor=True),
    "ome": lambda path: write_ome(path, PIXELS),
    "ome in nm": lambda path: write_ome(path, PIXELS, 500, "nm", compression="zstd"),
    "ome planes": lambda path: write_ome(path, PIXELS, photometric="rgb", planarconfig="separate"),
    "ome jpeg 2000": lambda path: write_ome(path, PIXELS, compression="jpeg2000"),
    "imagej": lambda path: written(path, PIXELS, imagej=True, resolution=(2, 2), metadata={"unit": "micron"}),
}
LOSSY = {
    "svs": lambda path: write_svs(path, PIXELS),
    "svs jpeg 2000": lambda path: write_jpeg_2000(path, 33005),
    "jpeg tiles": lambda path: write_tiff(path, PIXELS, compression="jpeg"),
    "jpeg strips": lambda path: striped(path, "jpeg", rowsperstrip=64),
    "dicom": lambda path: write_dicom(path.parent, PIXELS),
    "one dicom file": lambda path: write_dicom(path.parent, PIXELS) / "level4.dcm",
}


@pytest.mark.parametrize("form", LOSSLESS | LOSSY)
def test_each_form_gives_the_same_pixels_scale_and_place(tmp_path, form):
    path = (LOSSLESS | LOSSY)[form](tmp_path / "срез é 1.tif")
    with Slide(path) as slide:
        assert (slide.bounds, slide.mpp()) == (WHOLE, pytest.approx(0.5))
    assert is_for_us(path)
    assert difference(pixels_of(path), PIXELS) <= (3 if form in LOSSY else 0)
    for shrink in (2, 4, 8):
        expected = Image.fromarray(PIXELS[264:520, 440:696]).reduce(shrink)
        assert difference(pixels_of(path, Box(440, 264, 256, 256), shrink), expected) < 6


@pytest.mark.parametrize("form", ["svs", "svs jpeg 2000", "jpeg tiles"])
def test_jpeg_tiles_decode_as_in_openslide(tmp_path, form):
    with openslide.OpenSlide(path := LOSSY[form](tmp_path / "a.tif")) as reference:
        expected = reference.read_region((0, 0), 0, reference.dimensions).convert("RGB")
    np.testing.assert_array_equal(pixels_of(path), expected)


def test_jpeg_2000_whose_colours_only_aperios_tag_tells_is_converted(tmp_path):
    ycbcr = np.asarray(Image.fromarray(PIXELS).convert("YCbCr"))
    assert difference(pixels_of(write_jpeg_2000(tmp_path / "a.svs", 33003, ycbcr)), PIXELS) < 3


@pytest.mark.parametrize("write", [write_ome, lambda path, pixels: write_tiff(path, pixels, subfiletype=0)])
def test_levels_that_openslide_cannot_see_are_used(tmp_path, write):
    path = corrupt_tile(write(tmp_path / "a.tif", PIXELS), 0)
    assert difference(pixels_of(path, Box(0, 0, 256, 256), 8), Image.fromarray(PIXELS[:256, :256]).reduce(8)) < 3


def test_no_zarr_is_needed(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "zarr", None)
    np.testing.assert_array_equal(pixels_of(write_ome(tmp_path / "a.tif", PIXELS)), PIXELS)


def test_a_label_or_macro_page_is_neither_the_slide_nor_a_level(tmp_path):
    with tifffile.TiffWriter(write_svs(tmp_path / "a.svs", PIXELS, factors=[1]), append="force") as tiff:
        for shape in ((524 // 3, 700 // 3, 3), (600, 1500, 3)):
            tiff.write(np.zeros(shape, np.uint8), metadata=None)
    assert pixels_of(tmp_path / "a.svs", shrink=6).min() > 20


def test_a_large_single_strip_is_never_read_whole(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", shape=(12_000, 12_000, 3), dtype=np.uint8)
    tracemalloc.start()
    assert not pixels_of(tmp_path / "a.tif", Box(9000, 9000, 600, 600)).any()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6


def test_unscanned_tiles_and_transparent_pixels_are_white(tmp_path):
    rgba = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)])
    rgba[:, :256] = 0
    sparse = empty_tiles(write_tiff(tmp_path / "a.tif", PIXELS, factors=[1]), (0, 3, 6))
    for path in (sparse, write_tiff(tmp_path / "b.tif", rgba), saved(tmp_path / "c.png", rgba)):
        np.testing.assert_array_equal(pixels_of(path), np.where(rgba[..., 3:], PIXELS, 255))
    with Slide(sparse) as slide:
        assert slide.bounds == WHOLE  # QuPath counts from the image's corner, whatever tiles are empty.


def test_an_icc_profile_is_applied_once_and_a_broken_one_never(tmp_path):
    stored, profile = PIXELS[..., ::-1], swapped_profile()
    tiled = write_tiff(tmp_path / "a.tif", stored, iccprofile=profile)
    for path in (tiled, saved(tmp_path / "b.png", stored, icc_profile=profile)):
        assert difference(pixels_of(path), PIXELS) < 1
    assert difference(pixels_of(saved(tmp_path / "c.png", stored, icc_profile=profile[:200])), stored) == 0


def test_a_rotated_photograph_is_read_as_naparis_own_reader_shows_it(tmp_path):
    from imageio.v3 import imread

    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(tmp_path / "a.jpg", PIXELS, exif=exif)
    np.testing.assert_array_equal(pixels_of(path), imread(path))


@pytest.mark.parametrize(
    "write",
    [
        lambda path, grey: written(path, grey),
        lambda path, grey: written(path, 255 - grey, photometric="miniswhite"),
        lambda path, grey: written(path, grey.astype(">u2") * 16, byteorder=">"),
        lambda path, grey: written(path, grey.astype(np.uint16) * 16, tile=(128, 128), description="Aperio |MPP = 1"),
        lambda path, grey: written(path, grey / np.float32(255), compression="zlib"),
        lambda path, grey: written(path, np.dstack([grey.astype(np.uint16) * 16] * 3)),
        lambda path, grey: written(path, 255 - grey, colormap=np.tile(np.arange(255, -1, -1, "u2") * 257, (3, 1))),
        lambda path, grey: saved(path.with_suffix(".png"), grey.astype(np.uint16) * 16),
    ],
)
def test_grey_of_any_depth_is_shown_over_its_own_range(tmp_path, write):
    grey = PIXELS[..., 1].copy()
    grey[:40, :40] = 255
    np.testing.assert_array_equal(pixels_of(write(tmp_path / "a.tif", grey)), np.dstack([grey] * 3))


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"axes": "CYX"}},
        {"tile": (32, 32), "metadata": None},
        {"planarconfig": "separate"},
        {"imagej": True, "truncate": True},
    ],
)
def test_a_multiplex_stack_is_refused_by_name_and_left_to_other_readers(tmp_path, options):
    from napari_wsi_trust.viewer.reader import get_reader

    path = written(tmp_path / "a.tif", np.ones((3, 64, 64), np.uint16), photometric="minisblack", **options)
    with pytest.raises(TrustError, match="multiplex"):
        Slide(path)
    assert get_reader(str(path)) is None


def test_one_of_several_scenes_is_not_passed_off_as_the_slide(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for scene in (PIXELS, PIXELS[:300]):
            tiff.write(scene, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    with pytest.raises(TrustError, match="2 scenes"):
        Slide(tmp_path / "a.ome.tif")


@pytest.mark.parametrize(
    ("options", "cause"), [({}, "does not state"), ({"resolution": (96, 96)}, r"264\.6 µm/px is implausible")]
)
def test_a_striped_tiffs_missing_or_screen_resolution_is_not_believed(tmp_path, options, cause):
    with Slide(written(tmp_path / "a.tif", PIXELS, **options)) as slide, pytest.raises(ScaleError, match=cause):
        slide.mpp()


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.svs", lambda path: None, "does not exist"),
        ("a.svs", lambda path: path.touch(), "is empty"),
        ("a.tif", lambda path: path.write_bytes(striped(path, None).read_bytes()[:9000]), "damaged or incomplete"),
        ("a.svs", lambda path: path.write_bytes(write_svs(path, PIXELS).read_bytes()[:9000]), "incomplete"),
        ("a.png", lambda path: path.write_text("<html>"), "not in a supported format"),
        ("a.mrxs", lambda path: saved(path, PIXELS, format="JPEG"), "copy all of the folder a beside"),
        ("a.vsi", lambda path: written(path, PIXELS), "Olympus VSI"),
        ("a", lambda path: path.mkdir(), "without a DICOM slide"),
        ("a.tif", lambda path: claim_size(write_tiff(path, PIXELS), 3_000_000, 524), "2,000,000 pixels long"),
        ("a.tif", lambda path: claim_size(write_tiff(path, PIXELS), 900_000, 20_000), "under 10 gigapixels"),
        ("a.tif", lambda path: claim_size(striped(path, "zlib"), 200_000, 5000), "over 600 MB"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(TrustError, match=cause):
        Slide(tmp_path / name)


def test_a_plain_image_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(plain, "LARGEST_MEGAPIXELS", 0.1)
    with pytest.raises(TrustError, match="too many for a plain image"):
        Slide(saved(tmp_path / "a.jpg", PIXELS))


@pytest.mark.parametrize("form", ["svs", "ome planes", "lzw strips", "one strip"])
@given(st.lists(st.tuples(st.integers(4, 400), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_tiff_with_any_damage_to_its_header_is_read_or_refused(tmp_path_factory, form, changes):
    sound, path = (tmp_path_factory.getbasetemp() / f"{form} {state}.tif" for state in ("sound", "damaged"))
    content = bytearray((sound if sound.exists() else (LOSSLESS | LOSSY)[form](sound)).read_bytes())
    for offset, value in changes:
        content[offset] = value
    path.write_bytes(content)
    try:
        assert pixels_of(path, Box(200, 200, 100, 100), 2, damage=[]).shape == (50, 50, 3)
    except TrustError as error:
        assert path.name in str(error)


def damaged_dicom(path):
    file = write_dicom(path.parent, PIXELS) / "level1.dcm"
    parts = file.read_bytes().split(b"\xff\xd8\xff")
    file.write_bytes(b"\xff\xd8\xff".join(parts[:5]) + bytes(3) + b"\xff\xd8\xff".join(parts[5:]))
    return file


@pytest.mark.parametrize(
    "write",
    [
        lambda path: corrupt_tile(write_tiff(path, PIXELS), 4),
        lambda path: corrupt_tile(write_svs(path, PIXELS), 4, kept_bytes=3000),
        lambda path: corrupt_tile(write_jpeg_2000(path, 33005), 4, kept_bytes=60),
        damaged_dicom,
    ],
)
def test_a_corrupt_tile_costs_only_that_tile(tmp_path, write):
    damage, expected = [], PIXELS.copy()
    expected[256:512, 256:512] = 255
    assert difference(pixels_of(write(tmp_path / "a.tif"), damage=damage), expected) < 3
    assert damage == [Box(256, 256, 256, 256)]


def test_the_verdict_says_that_a_tile_was_corrupt(tmp_path):
    result = analyze(corrupt_tile(write_svs(tmp_path / "a.svs", dermis(2240, 300)), 0), task="colon")
    assert any("damaged" in reason for reason in result.reasons)


def read_tile(slide, x):
    return slide.read(Box(x, 100, 200, 200), 100, 100).tobytes()


def test_threads_and_other_processes_read_the_same_pixels(tmp_path):
    slides = [Slide(write_svs(tmp_path / "a.svs", PIXELS)), Slide(write_dicom(tmp_path, PIXELS))] * 4
    xs = range(0, 480, 60)
    with ThreadPoolExecutor(4) as threads, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        threaded, spawned = list(threads.map(read_tile, slides, xs)), list(process.map(read_tile, slides, xs))
    assert threaded == spawned == list(map(read_tile, slides, xs))


def touched(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return [folder / name for name in names]


def vms(folder):
    index, *parts = touched(folder, "h.vms", "h.jpg", "h_map.jpg")
    index.write_text("[Virtual Microscope Specimen]\r\nImageFile=h.jpg\r\nMapFile = h_map.jpg\r\n")
    return [index, *parts]


def test_each_slide_in_a_folder_is_found_once(tmp_path):
    small = PIXELS[:64, :64]
    write_dicom(tmp_path / "case 1.2", small, suffix="")
    for name in "ab":
        write_dicom(tmp_path / "two", small, name=name)
    touched(tmp_path, "m.mrxs", "m/Data0000.dat", "deep/b.SVS", "deep/._b.SVS", ".trash/c.svs", "bad.dcm", "notes")
    vms(tmp_path)
    found = [path.relative_to(tmp_path).as_posix() for path in find_slides(tmp_path)]
    assert found == ["bad.dcm", "case 1.2", "deep/b.SVS", "h.vms", "m.mrxs", "two/a1.dcm", "two/b1.dcm"]
    assert difference(pixels_of(tmp_path / "case 1.2", Box(0, 0, 64, 64)), small) < 3
    assert not is_for_us(tmp_path / "deep")
    with pytest.raises(TrustError, match="2 DICOM slides"):
        Slide(tmp_path / "two")


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: sorted(write_dicom(folder, PIXELS[:64, :64]).iterdir()),
        lambda folder: touched(folder, "m.mrxs", "m/Slidedat.ini", "m/Data0000.dat"),
        vms,
    ],
)
def test_a_fingerprint_changes_with_any_of_the_slides_files_and_with_no_other(tmp_path, write):
    files = write(tmp_path)
    seen = {fingerprint(files[0])}
    write_dicom(tmp_path, PIXELS[:64, :64], name="another")
    assert fingerprint(files[0]) in seen
    for file in files:
        file.write_bytes(file.read_bytes() + b"\n")
        seen.add(fingerprint(files[0]))
    assert len(seen) == len(files) + 1


def test_a_dicom_folder_and_each_of_its_files_are_the_same_slide(tmp_path):
    write_dicom(tmp_path, PIXELS[:64, :64])
    assert len({fingerprint(path) for path in (tmp_path, *tmp_path.iterdir())}) == 1
