"""Wrong pixels of the brush classifier and of a random forest, given the same simulated strokes on WSSS4LUAD.

python benchmarks/accuracy/teaching.py FOLDER [--fields testing] [--parts other-fields one-field next]

FOLDER holds img/ and mask/. The method was chosen on the fields named `validation`, so report on `testing`.
"""

import argparse
import functools
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from napari_wsi_trust.encoder.backbone import resolve_encoder
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.teaching.lesson import Lesson
from napari_wsi_trust.teaching.mapper import Mapper
from napari_wsi_trust.teaching.places import next_place
from napari_wsi_trust.teaching.teacher import Teacher

CLASSES = ("tumour", "stroma")
NEITHER = 3
MPP = 1.0
BRUSH_RADIUS_PX = 7
LONGEST_STROKE_PX = 60
# Every fifth pixel across and down is judged.
JUDGED = np.s_[2::5, 2::5]
MOSAIC_PITCH_PX = 672


@dataclass(eq=False)
class Field:
    """An image, its true classes, and the product's view of it."""

    path: Path
    truth: np.ndarray
    teacher: Teacher

    @functools.cached_property
    def mapper(self):
        return Mapper(self.teacher.open(self.path, MPP))

    @functools.cached_property
    def paintable(self):
        """For each class, where the whole brush fits."""
        return [ndimage.distance_transform_edt(self.truth == index) > BRUSH_RADIUS_PX for index in range(2)]

    @functools.cached_property
    def forest_features(self):
        pixels = np.array(Image.open(self.path).convert("RGB"))
        return multiscale_basic_features(pixels, channel_axis=-1, sigma_min=1, sigma_max=16).astype(np.float16)

    def stroke(self, index, rng, near=None):
        """A straight stroke in a random direction, which ends where the brush would leave the class."""
        paintable = self.paintable[index]
        starts = np.argwhere(paintable)
        start = rng.choice(starts) if near is None else starts[np.linalg.norm(starts - near, axis=1).argmin()]
        angle = rng.uniform(0, np.pi)
        ends = []
        for sign in (1, -1):
            path = start + sign * np.arange(LONGEST_STROKE_PX // 2)[:, None] * (np.sin(angle), np.cos(angle))
            is_inside = np.minimum.accumulate(ndimage.map_coordinates(paintable.view(np.uint8), path.T, order=0))
            ends.append(path[is_inside.sum() - 1, ::-1] + 0.5)
        return self, index, shapely.LineString(ends).buffer(BRUSH_RADIUS_PX, quad_segs=4)

    def painted(self, area):
        rows, cols = np.indices(self.truth.shape, sparse=True)
        shapely.prepare(area)
        left, top, right, bottom = np.maximum(area.bounds, 0).astype(int)
        window = np.s_[top : bottom + 1, left : right + 1]
        is_painted = np.zeros(self.truth.shape, bool)
        is_painted[window] = shapely.contains_xy(area, cols[:, window[1]] + 0.5, rows[window[0]] + 0.5)
        return is_painted


def brush(strokes):
    """Return a function from a field to its classes, which may be `unclear` (2) or glass (-1)."""
    lesson = Lesson().with_class(CLASSES[0]).with_class(CLASSES[1])
    for field, index, area in strokes:
        lesson = lesson.with_slide(lesson.slide(field.path.name, field.path, MPP).painted(area, CLASSES[index]))
    classifier = strokes[0][0].teacher.learn(lesson, {f.path.name: f.mapper.tokens for f, *_ in strokes}).classifier

    def classes(field):
        field.mapper.use(classifier)
        list(field.mapper.steps())
        return field.mapper.map.classes_in(field.mapper.tokens.slide.bounds, *field.truth.shape[::-1])[JUDGED]

    return classes


def forest(strokes):
    rows = [field.forest_features[field.painted(area)] for field, _, area in strokes]
    labels = np.repeat([index for _, index, _ in strokes], list(map(len, rows)))
    fitted = RandomForestClassifier(50, max_depth=10, max_samples=min(len(labels), 2000), random_state=0)
    fitted.fit(np.concatenate(rows), labels)

    def classes(field):
        features = field.forest_features[JUDGED]
        return fitted.predict(features.reshape(-1, features.shape[-1])).reshape(features.shape[:2])

    return classes


METHODS = {"brush": brush, "forest": forest}


def judged(classes, fields, strokes=()):
    """Percentages over the pixels of tumour and stroma that no stroke covers. Unclear and glass count as wrong."""
    counts = np.zeros(3)
    errors = []
    for field in fields:
        is_judged = field.truth < 2
        for area in (area for painted, _, area in strokes if painted is field):
            is_judged &= ~field.painted(area)
        truth = field.truth[JUDGED][is_judged[JUDGED]]
        found = classes(field)[is_judged[JUDGED]]
        has_class = np.isin(found, (0, 1))
        counts += len(truth), (found != truth).sum(), (~has_class).sum()
        errors.append(abs((found == 0).sum() / max(has_class.sum(), 1) - (truth == 0).mean()))
    return 100 * np.array([*counts[1:] / counts[0], np.mean(errors)])


def report(title, figures):
    print(f"{title}: wrong pixels ± standard error, those without a class, error of a field's tumour percentage")
    for name, rows in figures.items():
        wrong, classless, percentage = np.mean(rows, axis=0)
        spread = np.std(rows, axis=0)[0] / len(rows) ** 0.5
        print(f"  {name:24}{wrong:5.1f} ± {spread:.1f}  {classless:5.1f}  {percentage:5.1f}", flush=True)


def halves(fields, rng):
    order = rng.permutation(len(fields))
    return [fields[each] for each in order[::2]], [fields[each] for each in order[1::2]]


def other_fields(fields, options):
    figures = defaultdict(list)
    for count in (3, 10, 30):
        for trial in range(options.trials):
            rng = np.random.default_rng([count, trial])
            taught, unseen = halves(fields, rng)
            strokes = []
            for index in range(2):
                areas = np.array([field.paintable[index].sum() for field in taught])
                strokes += [field.stroke(index, rng) for field in rng.choice(taught, count, p=areas / areas.sum())]
            for name in options.methods:
                figures[f"{count} strokes, {name}"].append(judged(METHODS[name](strokes), unseen))
    report("Fields without a stroke", figures)


def one_field(fields, options):
    figures = defaultdict(list)
    mixed = [field for field in fields if min(each.mean() for each in field.paintable) > 0.02]
    for count in (3, 10):
        for number, field in enumerate(mixed):
            rng = np.random.default_rng([count, number])
            strokes = [field.stroke(index, rng) for index in range(2) for _ in range(count)]
            for name in options.methods:
                figures[f"{count} strokes, {name}"].append(judged(METHODS[name](strokes), [field], strokes))
    report(f"Strokes and test on one field, {len(mixed)} fields", figures)


def mosaic(fields, path):
    """Lay the fields out on glass as one slide, since Next searches one slide."""
    across = int(np.ceil(len(fields) ** 0.5))
    pixels = np.full((across * MOSAIC_PITCH_PX, across * MOSAIC_PITCH_PX, 3), 255, np.uint8)
    truth = np.full(pixels.shape[:2], NEITHER, np.uint8)
    for number, field in enumerate(fields):
        top, left = np.multiply(divmod(number, across), MOSAIC_PITCH_PX)
        window = np.s_[top : top + field.truth.shape[0], left : left + field.truth.shape[1]]
        pixels[window] = Image.open(field.path).convert("RGB")
        truth[window] = field.truth
    Image.fromarray(pixels).save(path, compress_level=1)
    return Field(path, truth, fields[0].teacher)


def with_next(fields, options):
    """From two strokes a class, more are added where Next says or at random, in the class that is nearest."""
    figures = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        taught, unseen = halves(fields, np.random.default_rng(0))
        sides = [(mosaic(taught, Path(scratch, "a.png")), unseen), (mosaic(unseen, Path(scratch, "b.png")), taught)]
        for trial in range(options.trials // 2):  # Each takes many fits.
            slide, unseen = sides[trial % 2]
            places = np.argwhere(slide.paintable[0] | slide.paintable[1])
            for way in ("at random", "by Next"):
                rng = np.random.default_rng(trial)
                strokes = [slide.stroke(index, rng) for index in (0, 0, 1, 1)]
                for added in range(1, 17):
                    place = rng.choice(places)
                    if way == "by Next":
                        brush(strokes)(slide)
                        box = next_place(slide.mapper, [area for *_, area in strokes])
                        middle = (box.y + box.height / 2, box.x + box.width / 2)
                        place = places[np.linalg.norm(places - middle, axis=1).argmin()]
                    strokes.append(slide.stroke(slide.truth[tuple(place)], rng, place))
                    if added in (6, 16):
                        figures[f"{added} more {way}"].append(judged(brush(strokes), unseen))
    report("Fields without a stroke, as strokes are added", figures)


PARTS = {"other-fields": other_fields, "one-field": one_field, "next": with_next}


def parser():
    made = argparse.ArgumentParser(description=__doc__)
    made.add_argument("folder", type=Path)
    made.add_argument("--fields", choices=("validation", "testing"), default="testing")
    made.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    made.add_argument("--methods", nargs="+", choices=METHODS, default=["brush", "forest"])
    made.add_argument("--trials", type=int, default=20)
    made.add_argument("--encoder", default="dinov2-middle")
    return made


def read_fields(options):
    teacher = Teacher(Encoder(resolve_encoder(options.encoder)), MPP)
    paths = sorted((options.folder / "img").glob(f"{options.fields}-*.png"))
    fields = [Field(path, np.array(Image.open(options.folder / "mask" / path.name)), teacher) for path in paths]
    return [field for field in fields if (field.truth < 2).mean() > 0.1]


if __name__ == "__main__":
    options = parser().parse_args()
    fields = read_fields(options)
    print(f"{len(fields)} fields with tumour or stroma")
    for part in options.parts:
        PARTS[part](fields, options)
