"""The dock's choices: scale, model, task, how far to look, and device."""

from pathlib import Path

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit, PushButton
from qtpy.QtWidgets import QLabel

from napari_wsi_trust.errors import ScaleError
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.messages import Analysis
from napari_wsi_trust.model.config import read_config
from napari_wsi_trust.result.request import AnalysisRequest, Effort
from napari_wsi_trust.slide.scope import Scope

EFFORTS = [
    ("until sure", Effort.NORMAL),
    ("quick: first verdict", Effort.QUICK),
    ("thorough: all tissue", Effort.THOROUGH),
]
GUESS = ""


class Settings:
    def __init__(self) -> None:
        self._tasks = {STARTER_MODEL: _task_names(STARTER_MODEL)}
        self._devices = [("best available", "auto")]
        # Choices are functions because magicgui asks for them again whenever a widget changes parent.
        self.scale = LineEdit(
            label="Scale", tooltip="µm per pixel at full resolution: about 0.25 for 40x, 0.5 for 20x."
        )
        self.scale.native.setPlaceholderText("µm per pixel")
        self.model = ComboBox(choices=lambda _: [(path.name, path) for path in self._tasks])
        self.browse = PushButton(text="Other…", tooltip="Choose a folder that `wsi-trust train` wrote.")
        self.task = ComboBox(label="Task", choices=self._task_choices, tooltip="The organ, as the model names it.")
        self.effort = ComboBox(label="Prediction", choices=EFFORTS, tooltip="How much tissue to examine at high power.")
        self.device = ComboBox(label="Device", choices=lambda _: self._devices)
        model_row = Container(widgets=[self.model, self.browse], layout="horizontal", labels=False, label="Model")
        self.uncropped = CheckBox(
            text="QuPath shows the slide uncropped",
            tooltip="For GeoJSON, in and out. Tick it only if the slide was added to QuPath with --no-crop.",
        )
        #: All but the task, which the dock keeps in sight.
        self.form = Container(widgets=[self.scale, model_row, self.effort, self.device])
        for container in (model_row, self.form):
            container.margins = (0, 0, 0, 0)
            container.native.layout().setSpacing(3)
        for label in self.form.native.findChildren(QLabel):
            label.setFixedWidth(label.fontMetrics().horizontalAdvance("Device") + 20)
        self.model.changed.connect(self.task.reset_choices)

    def add_model(self, folder: Path) -> None:
        self._tasks[folder] = _task_names(folder)
        self.form.reset_choices()
        self.model.value = folder
        self.task.reset_choices()

    def _task_choices(self, _widget: ComboBox) -> list[tuple[str, str]]:
        return [("guess the organ", GUESS), *((name, name) for name in self._tasks[self.model.value])]

    def choose_task(self, name: str) -> None:
        if name in self.task.choices:
            self.task.value = name

    def list_devices(self, names: dict[str, str]) -> None:
        best, *others = names.items()
        self._devices = [(best[1], "auto"), *((f"{name} [{device}]", device) for device, name in others)]
        self.device.reset_choices()

    def show_scale(self, mpp: float | None) -> None:
        self.scale.value = _scale_text(mpp)

    def typed_scale(self, current: float | None) -> float | None:
        """What the user typed, or `current` with all its digits if they typed nothing new."""
        text = self.scale.value.strip()
        if text in ("", _scale_text(current)):
            return current
        try:
            return float(text.removesuffix("µm/px").replace(",", "."))
        except ValueError:
            raise ScaleError(f"{text!r} is not a scale; enter the µm per pixel as a number, such as 0.5.") from None

    def job(self, slide: Path, mpp: float, scope: Scope) -> Analysis:
        task = self.task.value or None
        effort = Effort(self.effort.value)
        model = self.model.value
        device = self.device.value
        return Analysis(
            slide, AnalysisRequest(mpp=mpp, model=model, task=task, effort=effort, device=device, scope=scope)
        )


def _task_names(model: Path) -> list[str]:
    return [task.name for task in read_config(model).tasks]


def _scale_text(mpp: float | None) -> str:
    return f"{mpp:.4g} µm/px" if mpp else ""
