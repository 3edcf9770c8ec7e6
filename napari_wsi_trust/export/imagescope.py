"""Writing Aperio ImageScope's XML, for slides whose scanned area begins at their corner."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from shapely import Geometry

from napari_wsi_trust.annotations.imagescope import COUNTER, FREEHAND, IMAGESCOPE_ROOT, RULER, require_imagescope_frame
from napari_wsi_trust.annotations.markup import tag, vertices_of, xml_text
from napari_wsi_trust.annotations.shapes import parts_of
from napari_wsi_trust.export.contents import Contents, ExportOptions, opinions_of
from napari_wsi_trust.export.outlines import outlines_of
from napari_wsi_trust.result.maps import Rgb

DRAWN_LAYER = "4"


def write(slides: Sequence[Contents], _options: ExportOptions) -> str:
    """Return a layer for each class, and an empty one for each opinion of the slide."""
    [contents] = slides
    require_imagescope_frame(contents.bounds, "ImageScope XML")
    opinions = [_Layer(*opinion) for opinion in opinions_of(contents)]
    drawn = dict[tuple[str | None, int | None], _Layer]()
    ids = itertools.count(1)
    for number, each in enumerate(outlines_of(contents)):
        strokes = list(_strokes(each.geometry))
        # The negative pen cuts all of its layer, so an outline with holes needs a layer of its own.
        key = each.label, number if any(is_hole for *_, is_hole in strokes) else None
        layer = drawn.setdefault(key, _Layer(each.label or "", each.colour, {}))
        text = each.name if each.label else ""  # In a layer without a name, the text would be read as the class.
        for kind, points, is_hole in strokes:
            named = {"Id": str(next(ids)), "Type": kind, "Text": text, "NegativeROA": str(int(is_hole))}
            vertices = tag("Vertices", {}, (f"<Vertex {xy} />" for xy in vertices_of(points)))
            layer.regions.append(tag("Region", named, [tag("Attributes", {}), vertices]))
    layers = (layer.text(number) for number, layer in enumerate([*opinions, *drawn.values()], start=1))
    scale = {"MicronsPerPixel": str(contents.mpp)} if contents.mpp else {}
    return xml_text(tag(IMAGESCOPE_ROOT, scale, layers))


def _strokes(geometry: Geometry) -> Iterator[tuple[str, Geometry, bool]]:
    """Each one's type, its points, and whether it is a hole."""
    if not geometry.length:
        yield COUNTER, geometry, False
        return
    for part in parts_of(geometry):
        if part.area:
            # As lines, which keep their closing point: ImageScope draws a freehand outline only as far as it goes.
            yield from ((FREEHAND, ring, index > 0) for index, ring in enumerate(parts_of(part.boundary)))
        else:
            yield RULER, part, False


@dataclass(frozen=True)
class _Layer:
    name: str
    colour: Rgb
    facts: dict[str, str]
    regions: list[str] = field(default_factory=list)

    def text(self, number: int) -> str:
        line_colour = str(int.from_bytes(bytes(self.colour), "little"))
        named = {"Id": str(number), "Name": self.name, "Type": DRAWN_LAYER, "LineColor": line_colour, "Visible": "1"}
        facts = (
            tag("Attribute", {"Name": key, "Id": str(index), "Value": text})
            for index, (key, text) in enumerate(self.facts.items())
        )
        return tag("Annotation", named, [tag("Attributes", {}, facts), tag("Regions", {}, self.regions)])
