"""The panel for labelling sample points. It passes keys and clicks to `Labelling`, and shows what that says."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import QgsProject
from qgis.gui import QgsDockWidget, QgsVertexMarker
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtGui import QColor, QIcon, QKeySequence, QPixmap
from qgis.PyQt.QtWidgets import QFileDialog, QLabel, QPushButton, QScrollArea, QVBoxLayout, QWidget

from ..core.errors import LandsightError
from ..core.language import tr
from .labelling import Labelling
from .sample_layer import chosen_sample, is_temporary, make_permanent

_SWATCH_SIDE, _MARKER_SIDE, _LEAST_WIDTH = 14, 120, 220  # pixels of the screen
_COMMAND_KEYS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier | Qt.KeyboardModifier.MetaModifier


class Panel(QgsDockWidget):
    """A button for each class, and for "unsure" and undo. Their keys work while the map or the panel has the focus."""

    def __init__(self, iface: Any) -> None:
        super().__init__(tr("Label sample points"), iface.mainWindow())
        self.setObjectName("landsightLabelling")
        self.setMinimumWidth(_LEAST_WIDTH)
        self._iface = iface
        self._canvas = iface.mapCanvas()
        self._labelling: Labelling | None = None
        self._marker: Any = None
        self._last_release = (0, 0)  # its key and its time
        self._area = QScrollArea()
        self._area.setWidgetResizable(True)
        self.setWidget(self._area)
        for watched in (self._canvas, self._area):
            watched.installEventFilter(self)
        self.closed.connect(self.stop)

    def start(self) -> None:
        """Begins to label the chosen layer of points."""
        self.stop()
        project = QgsProject.instance()
        try:
            layer = chosen_sample(project, self._iface.activeLayer())
            if is_temporary(layer):
                make_permanent(layer, self._ask_for_file(), project)
            labelling = self._labelling = Labelling(layer, project)
        except (LandsightError, OSError) as error:
            self._show_start(str(error))
            return
        project.layersWillBeRemoved.connect(self._stop_if_removed)
        layer.afterCommitChanges.connect(self._read_again)
        layer.subsetStringChanged.connect(self._read_again)
        self._marker = QgsVertexMarker(self._canvas)
        self._marker.setIconType(QgsVertexMarker.IconType.ICON_BOX)
        self._marker.setIconSize(_MARKER_SIDE)
        self._marker.setColor(QColor("magenta"))
        self._marker.setPenWidth(2)
        self._show_choices(labelling)
        if view := labelling.first_view(self._canvas.mapSettings().destinationCrs()):
            self._canvas.setExtent(view)
        self._do(lambda: None)

    def stop(self) -> None:
        """Ends the sitting, if there is one."""
        labelling, self._labelling = self._labelling, None
        if labelling is not None:
            QgsProject.instance().layersWillBeRemoved.disconnect(self._stop_if_removed)
            labelling.layer.afterCommitChanges.disconnect(self._read_again)
            labelling.layer.subsetStringChanged.disconnect(self._read_again)
            # The map comes back, and must not show its answer for the next point.
            layer = labelling.layer
            self._canvas.setExtent(self._canvas.mapSettings().layerExtentToOutputExtent(layer, layer.extent()))
            self._canvas.refresh()
            labelling.close()
            self._canvas.scene().removeItem(self._marker)
            self._show_start(tr("Every label is saved."))

    def _stop_if_removed(self, layer_ids: list[str]) -> None:
        if self._labelling is not None and self._labelling.layer.id() in layer_ids:
            self.stop()

    def _ask_for_file(self) -> Path:
        dialog = QFileDialog(self, tr("Save the points, so that no label is lost"), "", "GeoPackage (*.gpkg)")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("gpkg")
        if not dialog.exec():
            raise LandsightError(tr("These points are a temporary layer. Press Start, and save them to a file."))
        return Path(dialog.selectedFiles()[0])

    def _new_page(self, *widgets: QWidget) -> None:
        page = QWidget()
        layout = QVBoxLayout(page)
        for widget in widgets:
            layout.addWidget(widget)
        layout.addStretch()
        if old := self._area.takeWidget():
            old.deleteLater()  # One of its buttons may be calling this.
        self._area.setWidget(page)

    def _show_start(self, message: str) -> None:
        self._new_page(_text(message), _button(tr("Start"), self.start))

    def _show_choices(self, labelling: Labelling) -> None:
        self._status = _text("")
        self._undo = _button(f"{tr('Undo')} (Backspace)", partial(self._do, labelling.undo))
        buttons = []
        for choice in labelling.choices:
            button = _button(
                f"{choice.key}   {choice.name}", partial(self._do, partial(labelling.answer, choice.answer))
            )
            swatch = QPixmap(_SWATCH_SIDE, _SWATCH_SIDE)
            swatch.fill(QColor(choice.colour or "transparent"))
            button.setIcon(QIcon(swatch))
            button.setStyleSheet("text-align: left; padding: 5px")
            buttons.append(button)
        notes = [tr("Press the key of the class that you see in the outlined pixel. Each label is saved at once.")]
        if labelling.hidden_names:
            notes.append(tr("Hidden while you label: {names}.", names=", ".join(labelling.hidden_names)))
        self._new_page(self._status, *buttons, self._undo, *map(_text, notes), _button(tr("Stop"), self.stop))

    def _read_again(self) -> None:
        if self._labelling is not None:
            self._do(self._labelling.read_points)

    def _do(self, action: Callable[[], None]) -> None:
        """Does something to the sitting, and then shows the point that is current."""
        if self._labelling is None:
            return
        try:
            action()
        except LandsightError as error:
            self._iface.messageBar().pushWarning("Landsight", str(error))
        self._status.setText(self._labelling.status())
        self._undo.setEnabled(self._labelling.can_undo)
        centre = self._labelling.centre(self._canvas.mapSettings().destinationCrs())
        self._marker.setVisible(centre is not None)
        if centre is not None:
            self._marker.setCenter(centre)
            self._canvas.setCenter(centre)
        self._canvas.refresh()
        self._canvas.setFocus()

    def eventFilter(self, watched: Any, event: Any) -> bool:
        """Takes the panel's keys before QGIS's own shortcuts do."""
        if event.type() == QEvent.Type.KeyRelease:
            self._last_release = event.key(), event.timestamp()
        is_key = event.type() in (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride)
        action = self._action_of(event) if is_key else None
        if action is None:
            return False
        event.accept()
        # A key that is held down would label points that nobody has seen. On X11, a busy Qt does not notice the
        # repeats, but each comes as a release and a press at the same instant.
        is_repeat = event.isAutoRepeat() or self._last_release == (event.key(), event.timestamp())
        if event.type() == QEvent.Type.KeyPress and not is_repeat:
            self._do(action)
        return True

    def _action_of(self, event: Any) -> Callable[[], None] | None:
        if self._labelling is None or event.modifiers() & _COMMAND_KEYS:
            return None
        if event.key() == Qt.Key.Key_Backspace:
            return self._labelling.undo
        answer = self._labelling.answer_of_key(QKeySequence(event.key()).toString())
        return None if answer is None else partial(self._labelling.answer, answer)


def _text(words: str) -> QLabel:
    label = QLabel(words)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def _button(words: str, action: Callable[[], None]) -> QPushButton:
    button = QPushButton(words.replace("&", "&&"))
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    button.clicked.connect(lambda: action())
    return button
