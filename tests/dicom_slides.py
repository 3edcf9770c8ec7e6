"""Small DICOM slides for tests."""

import io
import re

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

TILE_PX = 256
COLOUR_MARKERS = re.compile(rb"\xff\xe0\x00\x10JFIF.{10}|\xff\xee\x00\x0eAdobe.{7}", re.DOTALL)


def jpeg(subsampling="4:2:2", has_markers=True, **options):
    def encode(tile):
        stream = io.BytesIO()
        Image.fromarray(tile).save(stream, "JPEG", quality=95, subsampling=subsampling, **options)
        return stream.getvalue() if has_markers else COLOUR_MARKERS.sub(b"", stream.getvalue())

    return uid.JPEGBaseline8Bit, encode


def jpeg_2000(mct):
    return uid.JPEG2000, lambda tile: imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=mct)


USUAL_CODEC = jpeg()


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def write_level(
    path,
    planes,
    mpp=0.5,
    *,
    series="level",
    photometric="YBR_FULL_422",
    codec=USUAL_CODEC,
    sparse=False,
    depth=0,
    frames=slice(None),
    fragments=1,
):
    """One file of a series. A `sparse` one says where each tile lies, and stores those of a plane last first."""
    height, width = planes[0].shape[:2]
    corners = [(x, y) for y in range(0, height, TILE_PX) for x in range(0, width, TILE_PX)][:: -1 if sparse else 1]
    padded = [np.pad(plane, ((0, TILE_PX), (0, TILE_PX), (0, 0))) for plane in planes]
    tiles = [plane[y : y + TILE_PX, x : x + TILE_PX].copy() for plane in padded for x, y in corners][frames]
    header = item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SeriesInstanceUID=uid.generate_uid(entropy_srcs=[series]),
        SOPInstanceUID=uid.generate_uid(entropy_srcs=[series, path.name]),
        ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        DimensionOrganizationType="TILED_SPARSE" if sparse else "TILED_FULL",
        PhotometricInterpretation=photometric,
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixRows=height,
        TotalPixelMatrixFocalPlanes=len(planes),
        TotalPixelMatrixOriginSequence=[item(ZOffsetInSlideCoordinateSystem=depth)],
        ConcatenationFrameOffsetNumber=frames.start or 0,
        NumberOfFrames=len(tiles),
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[item(PixelSpacing=[f"{mpp / 1000:.8f}"] * 2)])],
    )
    header.update({"Rows": TILE_PX, "Columns": TILE_PX, "SamplesPerPixel": 3, "PlanarConfiguration": 0})
    header.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0})
    if sparse:
        positions = [
            item(ColumnPositionInTotalImagePixelMatrix=x + 1, RowPositionInTotalImagePixelMatrix=y + 1)
            for x, y in corners * len(planes)
        ]
        header.PerFrameFunctionalGroupsSequence = [item(PlanePositionSlideSequence=[each]) for each in positions]
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = codec[0] if codec else uid.ExplicitVRLittleEndian
    if codec:
        header.PixelData = encapsulate(list(map(codec[1], tiles)), fragments, has_bot=fragments == 1)
    else:
        header.PixelData = np.stack(tiles).tobytes()
    header.save_as(path, enforce_file_format=True)
    return path
