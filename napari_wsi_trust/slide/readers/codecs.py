"""JPEG and JPEG 2000 tiles. What a stream says of its colours counts for more than what its container says."""

import struct

import numpy as np
import simplejpeg

from napari_wsi_trust.slide.readers.source import Pixels

#: Each codec has a RuntimeError of its own.
CODEC_ERRORS = (ValueError, TypeError, RuntimeError, LookupError, OSError, SyntaxError, struct.error)
# A JPEG header segment which says that the channels are RGB. Aperio leaves it out, and a decoder then assumes YCbCr.
RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
JPEG_2000_START = b"\xff\x4f\xff\x51"
CHROMA_STEP_OFFSET = 46
SIZE_OFFSET = 8
CODING_STYLE = 0x52
START_OF_TILE = 0x90
START_OF_DATA = 0x93
# Size, coding style, lengths, quantisation, comments and the start of a tile. Others can change the order of the data.
PLAIN_SEGMENTS = {0x51, CODING_STYLE, 0x55, 0x58, 0x5C, 0x5D, 0x64, START_OF_TILE}
HAS_PRECINCTS = 1
BY_LAYER = 0
BY_RESOLUTION = (1, 2)


def decode_jpeg(stream: bytes, *, is_called_rgb: bool, shrink: int = 1) -> Pixels:
    """RGB pixels, `shrink` times smaller than they are stored. Unlike tifffile's decoder, this one reports damage."""
    height, width, _, subsampling = simplejpeg.decode_jpeg_header(stream)
    # Only YCbCr is ever subsampled. A JFIF header, which also means YCbCr, outranks the marker.
    if is_called_rgb and subsampling == "444":
        stream = stream[:2] + RGB_MARKER + stream[2:]
    smallest = {"min_width": width // shrink, "min_height": height // shrink} if shrink > 1 else {}
    return np.asarray(simplejpeg.decode_jpeg(stream, **smallest))


def shrunk_jpeg_2000(stream: bytes, shrink: int) -> bytes:
    """A stream that decodes `shrink` times smaller, for a fraction of the work, or else the same stream.

    JPEG 2000 stores the coarse detail first, so a header that claims a smaller image makes the decoder stop early.
    imagecodecs has no option for that, and Pillow's holds up all other threads.
    """
    if shrink == 1 or not stream.startswith(JPEG_2000_START):
        return stream
    segments = _header_segments(stream)
    style = segments[CODING_STYLE]
    width, height, left, top, tile_width, tile_height = struct.unpack_from(">6I", stream, SIZE_OFFSET)
    flags, order, layers, _, halvings = struct.unpack_from(">BBHBB", stream, style + 4)
    kept_halvings = halvings - (shrink.bit_length() - 1)
    is_one_tile = left == top == 0 and tile_width >= width and tile_height >= height
    is_coarse_first = order in BY_RESOLUTION or (order == BY_LAYER and layers == 1)
    is_plain = style < segments[START_OF_TILE] and set(segments) <= PLAIN_SEGMENTS
    if not (is_one_tile and is_coarse_first and is_plain) or kept_halvings < 0 or width % shrink or height % shrink:
        return stream
    shrunk = bytearray(stream)
    size = width // shrink, height // shrink
    struct.pack_into(">6I", shrunk, SIZE_OFFSET, *size, 0, 0, *size)
    shrunk[style + 9] = kept_halvings
    if flags & HAS_PRECINCTS:  # The segment then ends in a byte for each resolution.
        del shrunk[style + 15 + kept_halvings : style + 15 + halvings]
        struct.pack_into(">H", shrunk, style + 2, 13 + kept_halvings)
    return bytes(shrunk)


def has_half_chroma(stream: bytes) -> bool:
    """Whether a JPEG 2000 stream's second channel has a sample for every second pixel. Decoders take it for YCbCr."""
    start = stream.index(JPEG_2000_START)
    return stream[start + CHROMA_STEP_OFFSET] > 1


def names_its_colours(stream: bytes) -> bool:
    """Whether a JPEG 2000 stream decodes to RGB by itself. If not, its channels come out as they went in."""
    has_colour_transform = stream[_header_segments(stream)[CODING_STYLE] + 8]
    return bool(has_colour_transform) or has_half_chroma(stream)


def _header_segments(stream: bytes) -> dict[int, int]:
    """Where each kind of segment last starts, by its marker, as far as the first pixels."""
    start = stream.index(JPEG_2000_START) + 2
    segments: dict[int, int] = {}
    while (marker := stream[start + 1]) != START_OF_DATA:
        segments[marker] = start
        start += 2 + int.from_bytes(stream[start + 2 : start + 4])
    return segments
