"""A result and its review as one printable page that needs no other file."""

import base64
import io
from contextlib import suppress

import jinja2
from PIL import Image

from napari_wsi_trust.annotations import contents
from napari_wsi_trust.annotations.markup import writable
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.picture import marked_overview
from napari_wsi_trust.files import RESOURCES
from napari_wsi_trust.result.maps import ATTENTION, STATUS_COLOURS
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.readers.formats import fingerprint
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.wording import percent

MOST_PATCHES = 6
PATCH_PX = 256
OVERVIEW_PX = 900


def report_text(result: Result, review: Review) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"percent": percent, "figure": "{:.2f}".format, "picture": _data_url}
    page = environment.from_string((RESOURCES / "report.html").read_text(encoding="utf-8")).render(
        result=result,
        review=review,
        extent=contents.verdict_facts(result)["extent"],
        status_colour=STATUS_COLOURS[result.status],
        attention=ATTENTION,
        overview=_overview(result, review),
        patches=result.patches[:MOST_PATCHES],
        patch_pictures=_patch_pictures(result),
    )
    return writable(page)


def _overview(result: Result, review: Review) -> Image.Image | None:
    if result.slide.mpp is None:
        return None
    thumbnail = Image.fromarray(result.slide.thumbnail)
    size_px = [max(round(side * OVERVIEW_PX / max(thumbnail.size)), 1) for side in thumbnail.size]
    return marked_overview(result, thumbnail.resize((size_px[0], size_px[1])), review.regions)


def _patch_pictures(result: Result) -> list[Image.Image]:
    """None unless the very slide that was analysed is at hand."""
    with suppress(TrustError, OSError):
        if result.slide.mpp and fingerprint(result.slide.path) == result.slide.fingerprint:
            with Slide(result.slide.path) as slide:
                patches = result.patches[:MOST_PATCHES]
                return [Image.fromarray(slide.read(patch.box, PATCH_PX, PATCH_PX, damage=[])) for patch in patches]
    return []


def _data_url(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
