"""The dock's choices: organ, model, lab, scale, how far to look, and device."""

from contextlib import suppress
from pathlib import Path

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit, PushButton
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QComboBox, QFileDialog, QLabel, QWidget

from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.files import STARTER_MODEL, data_folder, write_text
from napari_wsi_trust.lab import current_lab, name_lab
from napari_wsi_trust.messages import Devices
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.model.task import Task
from napari_wsi_trust.result.request import AnalysisRequest, Effort
from napari_wsi_trust.stored import Stored
from napari_wsi_trust.viewer.widgets.charts import plain_label
from napari_wsi_trust.viewer.widgets.controls import Notice, column, plain_tooltip

EFFORTS = [
    ("until sure", Effort.NORMAL),
    ("quick: first verdict", Effort.QUICK),
    ("thorough: all tissue", Effort.THOROUGH),
]
GUESS = ""
# No task has this name, since names are in lower case.
UNCHOSEN = "UNCHOSEN"


class _Remembered(Stored):
    #: None is the starter.
    model: Path | None = None
    task: str = UNCHOSEN


class Settings(QObject):
    """The model and the organ that the user last chose are there again the next time."""

    #: The model, the organ, the effort, the device or the lab.
    changed = Signal()

    def __init__(self, notice: Notice) -> None:
        super().__init__()
        self._notice = notice
        self._tasks = {STARTER_MODEL: read_config(STARTER_MODEL).tasks}
        self._devices = [("best available", "auto")]
        # Choices are functions because magicgui asks for them again whenever a widget changes parent.
        self.model = ComboBox(choices=self._model_choices)
        self.task = ComboBox(choices=self._task_choices, tooltip="The organ that the slide is from.")
        self.browse = PushButton(text="Other…", tooltip="Choose a folder that training wrote.")
        self.lab = LineEdit(label="Lab", tooltip="A validation holds for the lab of this name.")
        self.scale = LineEdit(label="Scale", tooltip="µm per pixel: about 0.25 for a 40x scan, and 0.5 for 20x.")
        self.effort = ComboBox(label="Examine", choices=EFFORTS, tooltip="How much tissue to examine at high power.")
        self.device = ComboBox(label="Device", choices=lambda _: self._devices)
        self.device_note = plain_label()
        self.uncropped = CheckBox(
            text="QuPath shows the slide uncropped",
            tooltip="For GeoJSON, in and out. Tick it only if the slide was added to QuPath with --no-crop.",
        )
        #: All but the task, which the dock keeps in sight.
        self.page = QWidget()
        self._lay_out()
        self.model.changed.connect(self.task.reset_choices)
        self._recall()
        self.show_lab()
        self.browse.native.clicked.connect(self._ask_for_model)
        self.lab.native.editingFinished.connect(self._name_lab)
        for remembered in (self.model, self.task):
            remembered.native.activated.connect(self._remember)
        for choice in (self.model, self.task, self.effort, self.device):
            choice.changed.connect(self._announce)

    @property
    def caveats(self) -> tuple[str, ...]:
        """What the chosen model is known to miss in the chosen organ."""
        return next((task.caveats for task in self._tasks[self.model.value] if task.name == self.task.value), ())

    def request(self) -> AnalysisRequest:
        """Return the analysis that the choices ask for, whichever slide it is of."""
        if self.task.value == UNCHOSEN:
            raise TrustError("Choose the organ first, in the box beside Analyze.")
        return AnalysisRequest(
            model=None if self.model.value == STARTER_MODEL else self.model.value,
            task=self.task.value or None,
            effort=Effort(self.effort.value),
            device=self.device.value,
        )

    def add_model(self, folder: Path) -> None:
        """List a model, and choose it."""
        self._choose_model(folder)
        self._remember()

    def choose_task(self, name: str) -> None:
        """Choose the task, if the model has it."""
        if name in self.task.choices:
            self.task.value = name

    def list_devices(self, devices: Devices) -> None:
        """Offer the devices that the worker has found."""
        best, *others = devices.names.items()
        self._devices = [(best[1], "auto"), *((f"{name} [{device}]", device) for device, name in others)]
        self.device.reset_choices()
        self.device_note.setText(devices.note)

    def show_lab(self) -> None:
        """Show the lab's name as it is stored."""
        with self._notice.reporting():
            self.lab.value = current_lab()

    def show_scale(self, mpp: float | None) -> None:
        """Show the current slide's scale."""
        self.scale.value = _scale_text(mpp)

    def typed_scale(self, current: float | None) -> float | None:
        """Return what the user typed: `current` with all its digits if nothing new, and None if they cleared it."""
        text = self.scale.value.strip()
        if text == _scale_text(current):
            return current
        try:
            return float(text.removesuffix("µm/px").replace(",", ".")) if text else None
        except ValueError:
            raise ScaleError(f"{text!r} is not a scale; enter the µm per pixel as a number, such as 0.5.") from None

    def _lay_out(self) -> None:
        self.scale.native.setPlaceholderText("µm per pixel")
        model_row = Container(widgets=[self.model, self.browse], layout="horizontal", labels=False, label="Model")
        self.form = Container(widgets=[self.lab, self.scale, model_row, self.effort, self.device])
        for container in (model_row, self.form):
            container.margins = (0, 0, 0, 0)
            container.native.layout().setSpacing(3)
        for label in self.form.native.findChildren(QLabel):
            label.setFixedWidth(label.fontMetrics().horizontalAdvance("Examine") + 20)
        for choice in (self.model, self.task, self.device):
            choice.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            choice.native.wheelEvent = lambda event: event.ignore()
        column(self.page, self.form.native, self.device_note, self.uncropped.native).addStretch()

    def _choose_model(self, folder: Path) -> None:
        folder = STARTER_MODEL if folder.resolve() == STARTER_MODEL.resolve() else folder.resolve()
        self._tasks[folder] = read_config(folder).tasks
        self.form.reset_choices()
        self.model.value = folder
        self.task.reset_choices()

    def _model_choices(self, _widget: ComboBox) -> list[tuple[str, Path]]:
        """magicgui tells choices apart by their text, so folders that share a name show their whole path."""
        names = [folder.name for folder in self._tasks]
        return [
            (folder.name if names.count(folder.name) == 1 or folder == STARTER_MODEL else str(folder), folder)
            for folder in self._tasks
        ]

    def _task_choices(self, _widget: ComboBox) -> list[tuple[str, str]]:
        tasks = [(_task_text(task), task.name) for task in self._tasks[self.model.value]]
        return [("Choose the organ…", UNCHOSEN), *tasks, ("let the model guess the organ", GUESS)]

    def _announce(self) -> None:
        self.model.native.setToolTip(plain_tooltip(str(self.model.value)))
        self.changed.emit()

    def _ask_for_model(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.page, "Choose a model's folder"):
            with self._notice.reporting():
                self.add_model(Path(folder))

    def _name_lab(self) -> None:
        if self.lab.native.isModified():
            with self._notice.reporting():
                name_lab(self.lab.value)
            self.show_lab()
            self.changed.emit()

    def _recall(self) -> None:
        with suppress(OSError, ValueError, TrustError):  # Then the dock asks again.
            remembered = _Remembered.model_validate_json(_choices_file().read_bytes())
            self._choose_model(remembered.model or STARTER_MODEL)
            self.choose_task(remembered.task)

    def _remember(self) -> None:
        model = None if self.model.value == STARTER_MODEL else self.model.value
        with suppress(OSError):
            write_text(_choices_file(), _Remembered(model=model, task=self.task.value).model_dump_json())


def _choices_file() -> Path:
    return data_folder() / "choices.json"


def _task_text(task: Task) -> str:
    return f"{task.name} (experimental)" if task.is_experimental else task.name


def _scale_text(mpp: float | None) -> str:
    return f"{mpp:.4g} µm/px" if mpp else ""
