"""The Teach dock."""

from functools import partial

import napari
import shapely
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import QProgressBar, QSizePolicy, QSlider, QTabWidget, QWidget

from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import SAMPLE_SLIDE
from napari_wsi_trust.result.maps import MapKind
from napari_wsi_trust.teaching import messages
from napari_wsi_trust.teaching.folders import lesson_folders
from napari_wsi_trust.teaching.lesson import COLOURS, Lesson, TaughtSlide
from napari_wsi_trust.teaching.measurement import CAVEAT, UNCLEAR_COLOUR, Measurement, colours_of
from napari_wsi_trust.viewer.analyze.dock import LEAST_TABS_PX, TABS_STYLE
from napari_wsi_trust.viewer.canvas.layers import Subject
from napari_wsi_trust.viewer.canvas.napari_tuning import unwrapped
from napari_wsi_trust.viewer.docks import PLUGIN, analyze_dock, frame_of, place_beside
from napari_wsi_trust.viewer.teach.advice import advice_after
from napari_wsi_trust.viewer.teach.brush import DEFAULT_WIDTH_PX, Brush, Tool
from napari_wsi_trust.viewer.teach.class_buttons import ClassButtons
from napari_wsi_trust.viewer.teach.live_map import LiveMap
from napari_wsi_trust.viewer.teach.map_layer import MapLayer
from napari_wsi_trust.viewer.teach.menus import Menus
from napari_wsi_trust.viewer.teach.notebook import Notebook
from napari_wsi_trust.viewer.teach.pages import SHARE_OF_VIEW, Settings, SimilarPlaces
from napari_wsi_trust.viewer.teach.picture import Scene
from napari_wsi_trust.viewer.teach.tables import ClassTable, OutlineTable
from napari_wsi_trust.viewer.widgets.charts import plain_label
from napari_wsi_trust.viewer.widgets.controls import Notice, OneLine, button, column, row, scrolling

SAMPLE_STROKES = SAMPLE_SLIDE.with_name("strokes.geojson")
MOST_OUTLINES = 50
DEFAULT_FILL_PERCENT = 35


def teach_dock(viewer: napari.Viewer) -> "TeachDock":
    """Return the viewer's Teach dock, which is opened if need be."""
    dock: TeachDock = unwrapped(viewer).window.add_plugin_dock_widget(PLUGIN, "Teach")[1]
    return dock


class TeachDock(QWidget):
    """Paint a few examples of each class, and the slide is mapped and measured. It works only while it is in front."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self.analyze = analyze_dock(unwrapped(napari_viewer))
        self.stage = self.analyze.stage
        self.lens = self.analyze.lens
        self.message = Notice()
        self.notebook = Notebook(self)
        self.live = LiveMap(self)
        self.map_layer = MapLayer(self.stage, self.lens, self)
        self.brush: Brush | None = None
        #: None until two classes have been learnt.
        self.areas: messages.Areas | None = None
        self.outline_names: list[str] = []
        self._tool: Tool | None = Tool.BRUSH
        self._is_in_front = False
        self._covered_kind: MapKind | None = None
        self._remark = ""
        self._build_parts()
        self._lay_out()
        self._connect()
        self._follow_lesson()
        with self.message.reporting():
            for folder in lesson_folders()[:1]:
                self.notebook.open(folder)
        self._remark = self.message.text()
        self.setMinimumHeight(1)  # For a moment napari stacks it under Analyze, which must not stretch the window.
        QTimer(self, singleShot=True, timeout=self._settle).start()

    def show_sample(self) -> None:
        """Begin a new lesson with a few strokes on the skin sample, which is the current slide."""
        self.stage.follow_viewer()
        subject = self.require_subject()
        slide = self.require_slide().model_copy(update={"strokes": ()})
        self.notebook.start(Lesson().with_regions(slide, read_regions(SAMPLE_STROKES, subject.bounds)))
        self.remark("These strokes are model-labelled. Paint more of your own, and watch the map change.")

    def require_subject(self) -> Subject:
        """Return the current slide, or raise an error that says why there is none to teach on."""
        subject = self.stage.subject
        if subject is None:
            raise TrustError("Open a slide to paint on.")
        if subject.missing:
            raise TrustError(subject.missing)
        return subject

    def require_slide(self) -> TaughtSlide:
        """Return the current slide with its strokes, or raise an error if it cannot be taught on."""
        subject = self.require_subject()
        if subject.mpp is None:
            raise TrustError(f"{subject.path.name} has no scale; type its µm per pixel under Settings in Analyze.")
        return self.notebook.lesson.slide(subject.fingerprint, subject.path, subject.mpp)

    def remark(self, sentence: str) -> None:
        """Say this once the lesson has been learnt, unless there is something more pressing."""
        self._remark = sentence

    def _build_parts(self) -> None:
        self.menus = Menus(self)
        self.slide_name = OneLine("font-weight: bold")
        self.classes = ClassTable()
        self.class_buttons = ClassButtons(self.notebook, self.classes, self.message)
        self.outlines = OutlineTable()
        self.similar = SimilarPlaces(self.lens)
        self.settings = Settings(self.notebook)
        self.tool_buttons = {
            tool: button(text, partial(self._toggle, tool), tooltip, checkable=True)
            for tool, text, tooltip in (
                (Tool.BRUSH, "Brush", "Paint the chosen class (B). The right button, or Shift, moves the slide"),
                (Tool.ERASER, "Eraser", "Rub strokes out (E)"),
                (Tool.PICKER, "Find similar", "Then click on tissue, to list the places that look like it (F)"),
            )
        }
        self.brush_width = _slider(6, 100, DEFAULT_WIDTH_PX, "The brush's width")
        self.fill = _slider(
            5, 100, DEFAULT_FILL_PERCENT, "How strongly the map is filled. Hold V to see the bare slide"
        )
        self.outlined = button("Outlined", self._draw, "Draw only the classes' borders (M)", checkable=True)
        self.undo_button = button("Undo", self._undo, "Take back the last change (Ctrl+Z)")
        self.redo_button = button("Redo", self.notebook.redo, "Make it again (Ctrl+Shift+Z)")
        self.next_button = button(
            "Next", lambda: self.live.ask(messages.FindNext()), "Go where a stroke helps most (N)"
        )
        self.progress = QProgressBar(
            maximumHeight=14, styleSheet="font-size: 8pt", alignment=Qt.AlignmentFlag.AlignCenter
        )

    def _lay_out(self) -> None:
        files = row(
            button("Open…", self.analyze.open_button.click, "Another slide. Its strokes join the same classifier")
        )
        for text, menu in (
            ("Classifier", self.menus.classifier),
            ("Import", self.menus.importing),
            ("Export", self.menus.exporting),
        ):
            opener = button(text, lambda: None)
            opener.setMenu(menu)
            files.addWidget(opener)
        brush, eraser, picker = self.tool_buttons.values()
        inside = QWidget()
        column(inside, plain_label("Draw outlines under Measure in Analyze.", "font-size: 8pt"), self.outlines)
        self.tabs = QTabWidget(minimumHeight=LEAST_TABS_PX, styleSheet=TABS_STYLE)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        for name, tab in (
            ("In my outlines", inside),
            ("Similar places", self.similar),
            ("Settings", scrolling(self.settings)),
        ):
            self.tabs.addTab(tab, name)
        page = QWidget(minimumWidth=1)
        layout = column(
            page,
            files,
            self.slide_name,
            row(brush, eraser, self.brush_width, self.undo_button, self.redo_button),
            row(self.next_button, picker, self.outlined, self.fill),
            self.classes,
            self.class_buttons,
            self.progress,
            plain_label(CAVEAT, "font-size: 8pt"),
            self.tabs,
        )
        layout.setStretchFactor(self.tabs, 1)
        column(self, scrolling(page), self.message).setContentsMargins(2, 4, 2, 2)

    def _connect(self) -> None:
        for signal, slot in (
            (self.notebook.changed, self._follow_lesson),
            (self.stage.subject_changed, partial(self.remark, "")),
            (self.stage.subject_changed, self._follow_slide),
            (self.stage.rescaled, self._follow_slide),
            (self.stage.review_changed, self._follow_outlines),
            (self.stage.view_changed, self._follow_view),
            (self.stage.released, self._close),
            (self.analyze.tools.ruler_wanted, partial(self._take_tool, None)),
            (self.live.mapped, self._show_mapped),
            (self.live.answered, self._show_answer),
            (self.classes.chosen, partial(self._take_tool, Tool.BRUSH)),
            (self.class_buttons.remarked, self.remark),
            (self.brush_width.valueChanged, lambda: self._take_tool(self._tool)),
            (self.fill.valueChanged, self._draw),
        ):
            signal.connect(slot)
        keys = {str(index + 1): partial(self.classes.choose, index) for index in range(len(COLOURS))}
        buttons = [
            *self.tool_buttons.values(),
            self.next_button,
            self.outlined,
            self.undo_button,
            *[self.redo_button] * 2,
        ]
        names = "B", "E", "F", "N", "M", "Ctrl+Z", "Ctrl+Shift+Z", "Ctrl+Y"
        self.stage.keys.bind(
            keys | {key: each.click for key, each in zip(names, buttons, strict=True)}, while_shown=self
        )

    def _settle(self) -> None:
        place_beside(self)
        self.brush = Brush(self.analyze.tools.canvas, self.lens)
        self.brush.began.connect(self.live.pause)  # So that the worker is free when the stroke ends.
        self.brush.painted.connect(self._paint)
        self.brush.picked.connect(self._pick)
        self.map_layer.drawn.connect(self.brush.wipe)
        if frame := frame_of(self):
            frame.visibilityChanged.connect(self._come_or_go)
        self._come_or_go(True)

    def _come_or_go(self, is_in_front: bool) -> None:
        if is_in_front == self._is_in_front or self.brush is None or self.window().isMinimized():
            return
        self._is_in_front = is_in_front
        if is_in_front:
            self._follow_slide()
        else:
            self.live.pause()
            self._draw()
            self._take_tool(self._tool)
            if self._covered_kind:
                self.analyze.maps.show_kind(self._covered_kind)
                self._covered_kind = None

    def _close(self) -> None:
        if frame := frame_of(self):
            self.stage.viewer.window.remove_dock_widget(frame)

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by taking it from its parent.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None and self.brush:
            self._come_or_go(False)
            self.live.process.shut_down()
            self.brush.setParent(None)
            self.brush = None
        super().changeEvent(event)

    def _slide(self) -> TaughtSlide | None:
        subject = self.stage.subject
        return self.require_slide() if subject and subject.mpp and not subject.missing else None

    def _follow_slide(self) -> None:
        if not self._is_in_front:
            return
        self.slide_name.setText(self.stage.subject.path.name if self.stage.subject else "")
        if shown := self.analyze.maps.shown:  # Two maps, one over the other, could not be read.
            self._covered_kind = shown.kind
            self.analyze.maps.show_kind(None)
        self.similar.show_places((), None)
        self.map_layer.show(None)
        self._show_areas(None)
        lesson = self.notebook.lesson
        if (slide := self._slide()) and lesson.with_slide(slide) != lesson:  # It has moved, or has another scale.
            self.notebook.change(lesson.with_slide(slide), is_undoable=False)
        else:
            self._follow_lesson()
        self._follow_outlines()

    def _follow_lesson(self) -> None:
        notebook = self.notebook
        self.classes.show_classes(notebook.lesson)
        self.undo_button.setEnabled(bool(notebook.earlier))
        self.redo_button.setEnabled(bool(notebook.undone))
        if self._is_in_front:
            self.live.teach(notebook, self._slide(), self.analyze.settings.device.value, self.lens.in_view())
            if self.live.map is None:
                self._show_areas(None)
            self._show_progress()
            self._take_tool(self._tool)
            self._draw()
            self._say_if_no_slide()

    def _follow_outlines(self) -> None:
        review = self.stage.subject.review if self.stage.subject else None
        numbered = enumerate(review.regions if review else (), start=1)
        outlines = [(number, region) for number, region in numbered if region.geometry.area][:MOST_OUTLINES]
        self.outline_names = [f"{number} {region.label or ''}".strip() for number, region in outlines]
        self.live.measure_in(messages.Outlines(tuple(region.geometry for _, region in outlines)))

    def _follow_view(self) -> None:
        if self._is_in_front and self.live.done_share < 1:
            self.live.look(self.lens.in_view())

    def _toggle(self, tool: Tool) -> None:
        self._take_tool(None if tool is self._tool else tool)

    def _take_tool(self, tool: Tool | None) -> None:
        self._tool = tool
        for each, tool_button in self.tool_buttons.items():
            tool_button.setChecked(each is tool)
        if self.brush:
            colour = colours_of(self.notebook.lesson).get(self.classes.class_name or "", UNCLEAR_COLOUR)
            self.brush.take(tool if self._is_in_front and self._slide() else None, colour, self.brush_width.value())

    def _paint(self, area: shapely.Geometry) -> None:
        lesson = self.notebook.lesson
        class_name = self.classes.class_name if self._tool is Tool.BRUSH else None
        self.notebook.change(lesson.with_slide(self.require_slide().painted(area, class_name)))
        if self.notebook.lesson is lesson:
            self._follow_view()
            self._draw()

    def _undo(self) -> None:
        before = self.notebook.lesson
        self.notebook.undo()
        here = self.stage.subject and self.stage.subject.fingerprint
        if any(each.fingerprint != here for each in set(before.slides) ^ set(self.notebook.lesson.slides)):
            self.remark("That changed the strokes on another slide. Redo puts them back as they were.")

    def _pick(self, x: float, y: float) -> None:
        self.message.say("Searching…")
        self.live.ask(messages.FindSimilar(x, y))

    def _draw(self) -> None:
        slide = self._slide() if self._is_in_front else None
        fill = 0 if self.outlined.isChecked() else self.fill.value() / 100
        colours = colours_of(self.notebook.lesson)
        scene = Scene(map=self.live.map, strokes=slide.strokes, colours=colours, fill=fill) if slide else None
        self.map_layer.show(scene)

    def _show_mapped(self, is_awaited: bool) -> None:
        self._show_progress()
        if is_awaited:
            self._draw()
        elif self.live.map and self.live.map.names:
            self.map_layer.follow_mapping()

    def _show_progress(self) -> None:
        share = self.live.done_share
        doing = "Areas so far: %p% mapped in full detail" if self.areas else "Preparing the slide: %p%"
        self.progress.setFormat(doing if share < 1 else "The whole slide is mapped" if self.areas else "Ready")
        self.progress.setValue(int(100 * share))

    def _show_areas(self, areas: messages.Areas | None) -> None:
        self.areas = areas
        self.classes.show_areas(areas.on_slide if areas else {})
        self.outlines.show_areas(self.outline_names, areas.in_outlines if areas else [])
        self._show_progress()

    def _show_answer(self, content: messages.Content) -> None:
        match content:
            case messages.Said(text, is_problem):
                self.message.say(text, is_problem=is_problem)
            case messages.Learnt(taught):
                sentence, is_problem = advice_after(content, self.notebook, self._slide(), self._remark)
                self._remark = ""
                self.message.say(sentence, is_problem=is_problem)
                self._say_if_no_slide()
                if len(taught) < 2:
                    self._show_areas(None)
            case messages.Areas():
                self._show_areas(content)
            case messages.Found(messages.FindNext(), [place]):
                self.lens.fly_to(place, SHARE_OF_VIEW)
                self._take_tool(Tool.BRUSH)
                self.message.say("Paint the tissue in the middle of the view, or add a class for it.")
            case messages.Found(_, places):
                self.similar.show_places(places, self.stage.subject)
                self.tabs.setCurrentWidget(self.similar)
                self._take_tool(Tool.BRUSH)
                self.message.say("" if self.live.done_share == 1 else "Only what is mapped so far was searched.")
            case Measurement():
                self.menus.take(content)

    def _say_if_no_slide(self) -> None:
        with self.message.reporting():
            self.require_slide()


def _slider(least: int, most: int, value: int, tooltip: str) -> QSlider:
    return QSlider(Qt.Orientation.Horizontal, minimum=least, maximum=most, value=value, toolTip=tooltip)
