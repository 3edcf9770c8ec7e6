"""The window's keys, which its docks share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from qtpy.QtCore import QCoreApplication, QEvent, QObject
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QShortcut, QWidget

Action = Callable[[], object]


@dataclass(frozen=True)
class _Binding:
    action: Action
    owner: QWidget | None
    needs_sight: bool


class Keys(QObject):
    """Qt's shortcuts, which work wherever the focus is and leave typing alone. napari's do neither.

    Qt ignores a key that has two shortcuts, so each key has one, and goes to the dock that is in front.
    """

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._window: QWidget | None = None
        self._bindings: dict[str, list[_Binding]] = {}
        self._shortcuts: dict[str, QShortcut] = {}
        self._on_release: Action | None = None

    def bind(
        self, actions: Mapping[str, Action], *, while_shown: QWidget | None = None, while_open: QWidget | None = None
    ) -> None:
        """Give each key its action, which holds while that dock is in front, or open, or else always."""
        owner = while_shown or while_open
        for key, action in actions.items():
            self._bindings.setdefault(key, []).append(_Binding(action, owner, while_shown is not None))
        if owner:
            owner.destroyed.connect(partial(_forget, self._bindings, owner))
        self.attach(self._window)

    def bind_held(self, key: str, on_press: Action, on_release: Action) -> None:
        """Give the key one action for going down, and one for coming up."""
        self.bind({key: partial(self._hold, on_press, on_release)})

    def attach(self, window: QWidget | None) -> None:
        """Make the keys work in this window or, given None, give them back to napari."""
        if window is not self._window:
            for shortcut in self._shortcuts.values():
                shortcut.setParent(None)
            self._shortcuts = {}
            self._window = window
        if window:
            for key in self._bindings.keys() - self._shortcuts.keys():
                self._shortcuts[key] = QShortcut(QKeySequence(key), window, partial(self._press, key))

    def _press(self, key: str) -> None:
        in_force = [binding for binding in self._bindings[key] if self._is_in_force(binding)]
        if in_force:
            max(reversed(in_force), key=lambda binding: binding.needs_sight).action()

    def _is_in_force(self, binding: _Binding) -> bool:
        if binding.owner is None:
            return True
        if binding.needs_sight:
            return not binding.owner.visibleRegion().isEmpty()  # Qt calls a tab that is behind another visible.
        return binding.owner.parent() is not None

    def _hold(self, on_press: Action, on_release: Action) -> None:
        if self._on_release is None:
            self._on_release = on_release
            QCoreApplication.instance().installEventFilter(self)
            on_press()

    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        is_released = event.type() == QEvent.Type.KeyRelease and not event.isAutoRepeat()
        if self._on_release and (is_released or event.type() == QEvent.Type.WindowDeactivate):
            QCoreApplication.instance().removeEventFilter(self)
            on_release = self._on_release
            self._on_release = None
            on_release()
        return False


def _forget(bindings: dict[str, list[_Binding]], owner: QWidget, _destroyed: object = None) -> None:
    for key, each in bindings.items():
        bindings[key] = [binding for binding in each if binding.owner is not owner]
