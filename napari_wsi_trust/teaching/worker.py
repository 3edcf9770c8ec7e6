"""The process in which the Teach dock's classifier learns and maps. It ends when its input closes."""

import gc
import queue
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import shapely

from napari_wsi_trust.encoder.backbone import resolve_encoder
from napari_wsi_trust.encoder.download import on_disk
from napari_wsi_trust.encoder.presets import PRESETS
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError, explain
from napari_wsi_trust.pipes import listen, take_output
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.teaching import messages
from napari_wsi_trust.teaching.classifier import Classifier
from napari_wsi_trust.teaching.folders import EXAMPLES_FILE, LESSON_FILE
from napari_wsi_trust.teaching.mapper import Mapper
from napari_wsi_trust.teaching.places import next_place, similar_places
from napari_wsi_trust.teaching.teacher import Teacher, load_encoder
from napari_wsi_trust.teaching.tissue_map import Window

# Adding up a large slide's areas takes as long as a step of its map.
AREAS_EVERY_S = 0.5
NEEDS_TWO_CLASSES = "Paint at least two classes on tissue first."


class Session:
    """Keeps a classifier and a map up to date with the dock's orders, in steps short enough to be interrupted."""

    def __init__(self, send: Callable[[messages.Answer], None]) -> None:
        self._send = send
        self._order: messages.Teach | None = None
        self._view: Box | None = None
        self._outlines: tuple[shapely.Geometry, ...] = ()
        self._teacher: Teacher | None = None
        self._mapper: Mapper | None = None
        self._classifier: Classifier | None = None
        self._steps: Iterator[list[Window]] | None = None
        self._offered: list[shapely.Geometry] = []
        self._has_new_examples = False
        self._areas_due_s = 0.0

    def serve(self, orders: queue.SimpleQueue[messages.Order]) -> None:
        """Work for ever, and wait only when there is nothing left to map."""
        while True:
            waiting = [] if self._steps else [orders.get()]
            while not orders.empty():
                waiting.append(orders.get())
            self.take(waiting)
            if orders.empty():
                self.step()

    def take(self, orders: list[messages.Order]) -> None:
        """Carry out the orders, but for lessons that a later one replaces."""
        if not orders:
            return
        self._steps = None  # This ends its reading, before its slide may be closed.
        is_asked = any(isinstance(order, messages.Question) for order in orders)
        lessons = [order for order in orders if isinstance(order, messages.Teach)]
        for order in orders:
            with self._reporting():
                match order:
                    case messages.Teach() if is_asked or order is lessons[-1]:
                        self._view = order.view
                        self._learn(order)
                    case messages.Look(view):
                        self._view = view
                    case messages.Outlines(areas):
                        self._outlines = areas
                        self._send_areas()
                    case messages.FindNext() | messages.FindSimilar() | messages.Save() | messages.Measure():
                        self._reply(self._answer(order))
        if self._mapper and self._view:
            self._steps = self._mapper.steps(self._view)
        else:
            self._keep_examples()

    def step(self) -> bool:
        """Map a little more, and return whether there was anything to do."""
        steps = self._steps
        mapper = self._mapper
        self._steps = None
        if steps and mapper:
            with self._reporting():
                windows = next(steps, None)
                supports = [(window, mapper.map.support[:, *window]) for window in windows or ()]
                if mapper.done_share == 1 or time.monotonic() >= self._areas_due_s:
                    self._send_areas()
                self._reply(messages.Mapped(supports, mapper.done_share))
                self._steps = None if mapper.done_share == 1 or windows is None else steps
            self._keep_examples()
        return self._steps is not None

    def _learn(self, order: messages.Teach) -> None:
        earlier = self._order
        self._order = order
        self._classifier = None
        if earlier is None or _encoding(earlier) != _encoding(order):
            self._teacher = None
        if self._mapper and (self._teacher is None or (earlier and earlier.visit != order.visit)):
            self._mapper.tokens.close()
            self._mapper = None
        self._teacher = self._teacher or self._new_teacher(order)
        if self._teacher is None:
            self._reply(messages.Learnt([], [], []))
            return
        problems = []
        slide = order.slide
        if slide and self._mapper is None:
            self._reply(messages.Said("Finding the tissue…"))
            self._offered = []
            try:
                self._mapper = Mapper(self._teacher.open_again(slide))
            except (TrustError, OSError) as error:
                problems.append(explain(error))
        mapper = self._mapper
        outcome = self._teacher.learn(order.lesson, {slide.fingerprint: mapper.tokens} if slide and mapper else {})
        self._classifier = outcome.classifier
        self._has_new_examples = True
        self._areas_due_s = 0
        self._reply(messages.Learnt(outcome.taught, outcome.on_glass, list(dict.fromkeys(problems + outcome.problems))))
        if mapper:
            old_map = mapper.map
            mapper.use(outcome.classifier)
            if mapper.map is not old_map:
                self._reply(messages.NewMap.like(mapper.map))

    def _new_teacher(self, order: messages.Teach) -> Teacher | None:
        """None if that might need a download, for which only a stroke gives leave."""
        named = order.lesson.encoder
        known = PRESETS.get(named) if isinstance(named, str) else named
        is_here = isinstance(known, EncoderSpec) and on_disk(known.source, known.weights_file, known.revision)
        if not (is_here or order.lesson.slides):
            return None
        self._reply(messages.Said("Loading the encoder…"))
        spec = resolve_encoder(named) if isinstance(named, str) else named
        encoder = load_encoder(spec, order.device, self._report_download)
        return Teacher(encoder, order.lesson.tile_mpp, order.folder / EXAMPLES_FILE)

    def _answer(self, question: messages.Question) -> messages.Content:
        mapper = self._mapper
        if isinstance(question, messages.FindSimilar):
            if mapper is None:
                raise TrustError("Open a slide and paint a stroke first.")
            return messages.Found(question, similar_places(mapper, question.x, question.y))
        if not (self._classifier and self._teacher and self._order):
            raise TrustError(NEEDS_TWO_CLASSES)
        if isinstance(question, messages.Save):
            self._teacher.save(self._classifier, question.folder)
            return messages.Said(f"Saved the classifier as {question.folder}")
        if mapper is None or self._order.slide is None:
            raise TrustError("There is no map; open a slide whose scale is known.")
        if isinstance(question, messages.Measure):
            if mapper.done_share < 1:
                raise TrustError("The map is not finished; export it when the bar is full.")
            return mapper.measurement("taught in the window")
        place = next_place(mapper, [*self._offered, *(stroke.area for stroke in self._order.slide.strokes)])
        self._offered.append(shapely.Polygon(place.corners()))
        return messages.Found(question, [place])

    def _send_areas(self) -> None:
        if self._mapper and self._classifier:
            found = self._mapper.class_map()
            self._reply(messages.Areas(found.areas_mm2(), [found.areas_mm2(each) for each in self._outlines]))
            self._areas_due_s = time.monotonic() + AREAS_EVERY_S

    def _keep_examples(self) -> None:
        """So that the strokes still teach once their slide has moved."""
        order = self._order
        if self._has_new_examples and self._teacher and order and (order.folder / LESSON_FILE).exists():
            self._has_new_examples = False
            with self._reporting():
                self._teacher.keep_examples(order.folder / EXAMPLES_FILE, order.lesson)

    def _report_download(self, done_bytes: int, total_bytes: int) -> None:
        self._reply(messages.Said(f"Downloading the encoder, once: {done_bytes // 10**6} of {total_bytes // 10**6} MB"))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._reply(messages.Said(explain(error), is_problem=True))

    def _reply(self, content: messages.Content) -> None:
        number, visit = (self._order.number, self._order.visit) if self._order else (0, 0)
        self._send(messages.Answer(number, visit, content))


def _encoding(order: messages.Teach) -> tuple[object, ...]:
    """All that a teacher is bound to."""
    return order.folder, order.lesson.encoder, order.lesson.tile_mpp, order.device


def main() -> None:
    """Answer the orders on standard input, on standard output."""
    session = Session(take_output())
    orders: queue.SimpleQueue[messages.Order] = queue.SimpleQueue()
    gc.freeze()  # Searching all of torch's objects for garbage would hold up a stroke.
    listen(orders)
    session.serve(orders)


if __name__ == "__main__":
    main()
