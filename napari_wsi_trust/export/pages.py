"""Filling in the HTML templates, in which every value stays text."""

import jinja2

from napari_wsi_trust.annotations.markup import writable
from napari_wsi_trust.export import sentences
from napari_wsi_trust.export.picture import result_picture
from napari_wsi_trust.files import RESOURCES
from napari_wsi_trust.result.maps import ATTENTION, offers_terms, verdict_look
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.wording import percent

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(RESOURCES), autoescape=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters |= {"percent": percent, "area": sentences.area_text, "span": sentences.length_text}
_TEMPLATES.globals |= {
    "attention": ATTENTION,
    "offers_terms": offers_terms,
    "sentences": sentences,
    "verdict_look": verdict_look,
}


def page(template: str, **values: object) -> str:
    """Return a template of `resources/`, filled in."""
    return writable(_TEMPLATES.get_template(template).render(values))


def notebook_html(result: Result) -> str:
    """Return the verdict beside its picture, as a notebook shows a result."""
    return page("notebook.html", result=result, picture=result_picture(result))
