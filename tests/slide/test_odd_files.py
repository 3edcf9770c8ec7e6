"""Files as converters, cameras and other scanners write them."""

import io
import json
import shutil

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from dicom_slides import jpeg, jpeg_2000, write_level
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from slides import GLASS, dermis, empty_tiles, write_ome, write_svs, write_tiff

from napari_wsi_trust import TrustError
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.parts import find_slides, fingerprint, slide_exists
from napari_wsi_trust.slide.readers.codecs import shrunk_jpeg_2000
from napari_wsi_trust.slide.readers.colour import holds_ycbcr
from napari_wsi_trust.slide.readers.formats import is_for_us
from napari_wsi_trust.slide.scenes import SeveralScenesError
from napari_wsi_trust.slide.slide import Slide

PIXELS = np.full((768, 1280, 3), GLASS, np.uint8)
PIXELS[256:720, 600:1200] = dermis(600, 464)
YCBCR = np.asarray(Image.fromarray(PIXELS).convert("YCbCr"))
WHOLE = Box(0, 0, 1280, 768)
SCALE = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}


def reduced(factor, pixels=PIXELS):
    return np.asarray(Image.fromarray(pixels).reduce(factor))


def padded(pixels):
    return np.pad(pixels, ((0, -len(pixels) % 256), (0, -pixels.shape[1] % 256), (0, 0)), constant_values=255)


def assert_reads_right(path, mpp=0.5, focal_planes=1, tolerance=3):
    """Its size and scale, and its colours and their place at full size and smaller."""
    with Slide(str(path)) as slide:
        assert (slide.bounds, slide.stated_mpp, slide.focal_planes) == (WHOLE, pytest.approx(mpp), focal_planes)
        for factor in (1, 2, 4, 16):
            pixels = slide.glance(WHOLE, 1280 // factor, 768 // factor)
            assert np.abs(pixels.astype(int) - reduced(factor)).mean() < tolerance, factor
        assert np.abs(slide.read(Box(0, 0, 8, 8), 8, 8).astype(int) - GLASS).max() <= 1


def damage_in(path):
    damage = []
    with Slide(path) as slide:
        slide.read(WHOLE, 1280, 768, damage=damage)
    return damage


@pytest.mark.parametrize("sparse", [False, True])
def test_dicom_levels_padded_to_whole_tiles_are_placed_by_their_spacing(tmp_path, sparse):
    for factor in (1, 2, 4, 8):
        write_level(tmp_path / f"{factor}.dcm", [padded(reduced(factor))], 0.5 * factor, sparse=sparse)
    assert_reads_right(tmp_path)


def test_tiff_levels_padded_to_whole_tiles_are_placed_by_their_resolution(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for factor in (1, 2, 4):
            scale = {"resolution": (2e4 / factor,) * 2, "resolutionunit": "CENTIMETER"}
            tiff.write(padded(reduced(factor)), tile=(256, 256), metadata=None, **scale)
    assert_reads_right(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("pixels", "said", "codec"),
    [
        (PIXELS, "RGB", jpeg()),
        (PIXELS, "RGB", jpeg(subsampling="4:4:4")),
        (PIXELS, "RGB", jpeg(has_markers=False)),
        (PIXELS, "RGB", jpeg(subsampling="4:4:4", has_markers=False)),
        (PIXELS, "RGB", jpeg(subsampling="4:4:4", keep_rgb=True, has_markers=False)),
        (PIXELS, "YBR_FULL_422", jpeg(subsampling="4:4:4", keep_rgb=True)),
        (YCBCR, "YBR_ICT", jpeg_2000(mct=False)),
        (YCBCR, "YBR_FULL_422", jpeg_2000(mct=False)),
        (YCBCR, "RGB", jpeg_2000(mct=False)),
        (PIXELS, "YBR_ICT", jpeg_2000(mct=True)),
        (PIXELS, "YBR_ICT", jpeg_2000(mct=False)),
        (PIXELS, "RGB", None),
    ],
)
def test_a_dicom_slides_colours_are_the_streams_whatever_the_header_says(tmp_path, pixels, said, codec):
    # JPEG 2000's own smaller forms lie up to half a pixel aside.
    assert_reads_right(write_level(tmp_path / "a.dcm", [pixels], photometric=said, codec=codec), tolerance=5)


@pytest.mark.parametrize(("compression", "said"), [(33003, "rgb"), ("jpeg2000", "rgb"), ("jpeg2000", "ycbcr")])
def test_a_tiffs_jpeg_2000_may_hold_ycbcr_whatever_its_tags_say(tmp_path, compression, said):
    options = {"compressionargs": {"codecformat": "j2k", "mct": False}, "photometric": said, "subsampling": (1, 1)}
    assert_reads_right(write_tiff(tmp_path / "a.tif", YCBCR, 0.5, [1], compression, **options), tolerance=5)


def test_tissue_with_the_colour_that_glass_has_in_ycbcr_stays_rgb():
    salmon = np.random.default_rng(0).normal(0, 1, (50, 50, 1)) * (8, 25, 15) + (220, 128, 130)
    assert not holds_ycbcr([salmon.clip(0, 255).astype(np.uint8)])


@given(st.lists(st.tuples(st.integers(132, 900), st.integers(0, 255)), min_size=1, max_size=3), st.booleans())
def test_a_dicom_file_with_any_damage_to_its_header_is_read_or_refused(tmp_path_factory, changes, sparse):
    path = write_level(tmp_path_factory.getbasetemp() / "damaged.dcm", [PIXELS[:256, :512]], sparse=sparse)
    content = bytearray(path.read_bytes())
    for offset, value in changes:
        content[offset] = value
    path.write_bytes(content)
    try:
        with Slide(path) as slide:
            assert slide.read(Box(200, 0, 100, 100), 50, 50, damage=[]).shape == (50, 50, 3)
    except TrustError as error:
        assert path.name in str(error)


@pytest.mark.parametrize("shrink", [2, 4, 8])
def test_a_jpeg_2000_tile_is_decoded_small_as_openjpeg_itself_would(shrink):
    stream = imagecodecs.jpeg2k_encode(dermis(256, 256), codecformat="j2k")
    with Image.open(io.BytesIO(stream)) as expected:
        expected.reduce = shrink.bit_length() - 1
        expected.load()
        np.testing.assert_array_equal(imagecodecs.jpeg2k_decode(shrunk_jpeg_2000(stream, shrink)), expected)


@pytest.mark.parametrize("layout", ["one file", "sparse", "a file each"])
def test_of_dicom_planes_of_focus_the_middle_one_is_read(tmp_path, layout):
    planes = [PIXELS // 2, PIXELS, PIXELS // 3]
    if layout == "a file each":
        for name, depth in zip("cab", range(3), strict=True):
            write_level(tmp_path / f"{name}.dcm", [planes[depth]], depth=depth)
    else:
        write_level(tmp_path / "a.dcm", planes, sparse=layout == "sparse")
    assert_reads_right(tmp_path, focal_planes=3)


def test_a_dicom_level_in_several_files_is_joined_and_a_lost_one_is_damage(tmp_path):
    for first in (0, 10):
        write_level(tmp_path / f"{first}.dcm", [PIXELS], frames=slice(first, first + 10), fragments=2)
    assert_reads_right(tmp_path)
    (tmp_path / "10.dcm").unlink()
    assert {box.y for box in damage_in(tmp_path)} == {512}


def test_a_dicom_file_that_is_cut_off_is_damaged_only_from_there(tmp_path):
    path = write_level(tmp_path / "a.dcm", [PIXELS])
    path.write_bytes(path.read_bytes()[:-500])
    assert damage_in(path) == [Box(1024, 512, 256, 256)]


def test_a_dicom_compression_that_is_not_read_is_named_and_not_called_damage(tmp_path):
    path = write_level(tmp_path / "a.dcm", [PIXELS], codec=("1.2.840.10008.1.2.4.80", lambda tile: b"00"))
    with pytest.raises(TrustError, match=r"not read \(it is compressed as JPEG-LS"):
        Slide(path)


def write_images(path, *images):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for pixels, metadata in images:
            tiff.write(pixels, tile=(256, 256), metadata=dict(metadata))
    return path


@pytest.mark.parametrize(
    "other", [{"PhysicalSizeX": 3.46, "PhysicalSizeY": 3.46}, {"Name": "macro image"} | SCALE, {}], ids=str
)
def test_an_overview_is_not_the_scan_however_large(tmp_path, other):
    path = write_images(tmp_path / "a.ome.tif", (np.zeros((900, 2000, 3), np.uint8), other), (PIXELS, SCALE))
    assert_reads_right(path)
    assert find_slides(tmp_path) == [path]


def test_levels_written_as_images_are_no_scenes(tmp_path):
    coarse = {"PhysicalSizeX": 1, "PhysicalSizeY": 1}
    assert_reads_right(write_images(tmp_path / "a.ome.tif", (PIXELS, SCALE), (reduced(2), coarse)))


@pytest.mark.parametrize("scales", [({}, {}), (SCALE, SCALE), ({"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}, SCALE)])
def test_scenes_are_named_and_each_is_a_slide_of_its_own(tmp_path, scales):
    path = write_images(tmp_path / "a.ome.tif", (PIXELS[:300], scales[0] | {"Name": "left"}), (PIXELS, scales[1]))
    with pytest.raises(SeveralScenesError, match=r"2 scenes .* is left, 1280 x 300 px") as error:
        Slide(path)
    first, second = find_slides(tmp_path)
    assert [first, second] == list(error.value.scenes)
    assert (second.name, slide_exists(second), is_for_us(path)) == ("a (scene 2).ome.tif", True, True)
    assert fingerprint(first) != fingerprint(second)
    assert_reads_right(second, scales[1].get("PhysicalSizeX"))
    with pytest.raises(TrustError, match="has no scene 3"):
        Slide(tmp_path / "a (scene 3).ome.tif")


def test_a_plain_tiffs_second_scan_is_a_scene_too(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for pixels in (PIXELS[:300], reduced(2, PIXELS[:300]), PIXELS, reduced(2)):
            tiff.write(pixels, tile=(256, 256), metadata=None)
    with pytest.raises(SeveralScenesError, match="2 scenes"):
        Slide(tmp_path / "a.tif")
    assert_reads_right(tmp_path / "a (scene 2).tif", None)


@pytest.mark.parametrize(
    ("order", "options", "planes"),
    [
        ([0, 1, 2], {"ome": True, "metadata": {"axes": "CYX"} | SCALE, "compression": "jpeg", "tile": (256, 256)}, 1),
        ([2, 1, 0], {"ome": True, "metadata": {"axes": "CYX", "Channel": {"Name": ["B", "G", "R"]}} | SCALE}, 1),
        ([[0, 0], [1, 1], [2, 2]], {"ome": True, "metadata": {"axes": "CZYX"} | SCALE}, 2),
        ([[0, 1, 2], [0, 1, 2]], {"ome": True, "metadata": {"axes": "ZCYX"} | SCALE}, 2),
        ([0, 1, 2], {"imagej": True, "resolution": (2, 2), "metadata": {"axes": "CYX", "unit": "um"}}, 1),
        ([0, 1, 2], {"planarconfig": "separate", "description": "MPP = 0.5", "metadata": None}, 1),
    ],
)
def test_bright_field_in_three_planes_is_rgb_and_three_dyes_are_not(tmp_path, order, options, planes):
    channels = np.moveaxis(PIXELS, -1, 0)[order]
    tifffile.imwrite(tmp_path / "a.tif", channels, photometric="minisblack", **options)
    assert_reads_right(tmp_path / "a.tif", focal_planes=planes)
    tifffile.imwrite(tmp_path / "b.tif", 255 - channels, photometric="minisblack", **options)
    with pytest.raises(TrustError, match="multiplex"):
        Slide(tmp_path / "b.tif")


@pytest.mark.parametrize("description", ["Motic V1.0.0|AppMag = 20|MPP = 0.500000", "Other scanner\nmpp=0,5;"])
def test_a_scale_in_aperios_manner_is_read_whoever_wrote_it(tmp_path, description):
    assert_reads_right(write_tiff(tmp_path / "a.svs", PIXELS, None, description=description))


def test_empty_edge_tiles_move_no_annotation(tmp_path):
    with Slide(empty_tiles(write_ome(tmp_path / "a.ome.tif", PIXELS), [0, 1, 2, 3, 4, 5, 10])) as slide:
        assert slide.bounds == WHOLE


@pytest.mark.parametrize("write", [write_tiff, write_svs, write_ome])
def test_an_empty_tile_is_damage_only_where_a_smaller_level_shows_tissue(tmp_path, write):
    path = empty_tiles(write(tmp_path / "a.tif", PIXELS), [1, 3, 8])
    assert damage_in(path) == [Box(768, 256, 256, 256)]
    with Slide(path) as slide, pytest.raises(TrustError, match="smaller level shows tissue"):
        slide.read(Box(800, 300, 224, 224), 112, 112)


def test_a_smaller_level_with_an_empty_tile_is_not_believed(tmp_path):
    assert_reads_right(empty_tiles(write_tiff(tmp_path / "a.tif", PIXELS, factors=(1, 2)), [4], page=1))


@pytest.mark.parametrize("layout", [{}, {"rowsperstrip": 16}, {"tile": (256, 256)}])
def test_an_uncompressed_tiff_that_ends_in_zeros_is_damaged_and_black_fill_is_not(tmp_path, layout):
    tifffile.imwrite(path := tmp_path / "a.tif", PIXELS, **layout)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(TrustError, match=r"damaged .*zeros"):
        Slide(path)
    tifffile.imwrite(path, np.pad(PIXELS[:500, :1000], ((0, 268), (0, 280), (0, 0))), **layout)
    assert damage_in(path) == []


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("suffix", [".png", ".jp2"])
def test_a_cameras_bits_are_found_in_a_deeper_file(tmp_path, suffix, bits):
    counts = (PIXELS[400:500, 550:700] / 255 * (2**bits - 1)).round().astype(np.uint16)
    imagecodecs.imwrite(tmp_path / f"a{suffix}", counts)
    with Slide(tmp_path / f"a{suffix}") as slide:
        np.testing.assert_array_equal(slide.read(slide.bounds, 150, 100), PIXELS[400:500, 550:700])


def write_zarr(path, version="0.4", axes="cyx", pixels=PIXELS):
    group = zarr.open_group(path, mode="w", zarr_format=3 if version == "0.5" else 2)
    all_axes = axes if len(axes) == 5 else "tz" + axes
    datasets = []
    for factor in (1, 4):
        level = reduced(factor, pixels)[None, None].transpose(["tzyxc".index(axis) for axis in all_axes])
        level = level.reshape(level.shape[5 - len(axes) :])
        group.create_array(str(factor), data=level, chunks=[256 if axis in "yx" else 1 for axis in axes])
        scale = [500 * factor if axis in "yx" else 1 for axis in axes]
        datasets.append({"path": str(factor), "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    named = [{"name": axis} | ({"unit": "nanometer"} if axis in "yx" else {}) for axis in axes]
    metadata = {"multiscales": [{"version": version, "axes": named, "datasets": datasets}]}
    group.attrs.update({"ome": metadata} if version == "0.5" else metadata)
    return path


@pytest.mark.parametrize(("version", "axes"), [("0.4", "cyx"), ("0.4", "tczyx"), ("0.5", "yxc")])
def test_ome_zarr_is_read(tmp_path, version, axes):
    path = write_zarr(tmp_path / "a.ome.zarr", version, axes)
    assert_reads_right(path)
    assert (find_slides(tmp_path), find_slides(path), is_for_us(path)) == ([path], [path], True)


def test_a_zarr_chunk_that_was_not_copied_is_damage_and_changes_the_fingerprint(tmp_path):
    path = write_zarr(tmp_path / "a.ome.zarr", axes="yxc")
    whole = fingerprint(path)
    for chunk in (path / "1").glob("1.3.*"):
        chunk.unlink()
    assert damage_in(path) == [Box(768, 256, 256, 256)]
    assert fingerprint(path) != whole


def test_each_image_of_a_zarr_collection_is_a_scene_and_dyes_are_left_to_other_readers(tmp_path):
    path = tmp_path / "a.zarr"
    zarr.open_group(path, mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    write_zarr(path / "0", pixels=255 - PIXELS)
    write_zarr(path / "1")
    dyes, stained = find_slides(tmp_path)
    assert_reads_right(stained)
    assert not is_for_us(dyes)


def write_deep_zoom(path, tile_px=254):
    size = '<Size Width="1280" Height="768"/>'
    space = 'xmlns="http://schemas.microsoft.com/deepzoom/2008"'
    path.write_text(f'<Image {space} Format="jpeg" Overlap="1" TileSize="{tile_px}">{size}</Image>')
    for halvings in range(6):
        level = reduced(2**halvings)
        (folder := path.parent / f"{path.stem}_files" / str(11 - halvings)).mkdir(parents=True)
        for row, col in np.ndindex(-(-len(level) // tile_px), -(-level.shape[1] // tile_px)):
            rows, cols = (slice(max(each * tile_px - 1, 0), (each + 1) * tile_px + 1) for each in (row, col))
            Image.fromarray(level[rows, cols]).save(folder / f"{col}_{row}.jpeg", quality=95)
    return path


def test_deep_zoom_is_one_slide_with_the_scale_that_libvips_left(tmp_path):
    path = write_deep_zoom(tmp_path / "a.dzi")
    for way_in in (path, tmp_path, tmp_path / "a_files"):
        assert_reads_right(way_in, None)
    assert find_slides(tmp_path) == [path]
    stated = {"mpp-x": 0.5, "mpp-y": 0.5, "level[0].width": 1280}
    listed = (f"<property><name>openslide.{key}</name><value>{stated[key]}</value></property>" for key in stated)
    (tmp_path / "a_files/vips-properties.xml").write_text(f"<image><properties>{''.join(listed)}</properties></image>")
    assert_reads_right(path)
    for name in ("0_0", "3_1"):
        (tmp_path / f"a_files/11/{name}.jpeg").unlink()
    assert damage_in(path) == [Box(762, 254, 254, 254)]
    shutil.rmtree(tmp_path / "a_files")
    with pytest.raises(TrustError, match="copy all of the folder a_files"):
        Slide(path)


def test_every_image_in_a_folder_is_read_or_refused_by_name(tmp_path):
    for suffix in ("bmp", "jp2", "j2k", "webp"):
        Image.fromarray(PIXELS).save(tmp_path / f"a.{suffix}", lossless=True)
    for name in ("b.heic", "c.nd2", "notes.json"):
        (tmp_path / name).write_text(json.dumps(name))
    *read, heic, nd2 = find_slides(tmp_path)
    assert len(read) == 4
    for path in read:
        assert_reads_right(path, None)
    for path, name in ((heic, "HEIC"), (nd2, "Nikon ND2")):
        with pytest.raises(TrustError, match=f"in the {name} format"):
            Slide(path)
