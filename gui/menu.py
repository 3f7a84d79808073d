"""Landsight's entry in QGIS's Plugins menu."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAction

from ..core.language import tr

if TYPE_CHECKING:
    from .panel import Panel

_TITLE = "&Landsight"


class Menu:
    """Opens the labelling panel, which is loaded only then."""

    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._panel: Panel | None = None
        self._action = QAction(tr("Label sample points"), iface.mainWindow())
        self._action.setObjectName("landsightLabelPoints")
        self._action.triggered.connect(self._open_panel)
        iface.addPluginToMenu(_TITLE, self._action)

    def _open_panel(self) -> None:
        from .panel import Panel

        if self._panel is None:
            self._panel = Panel(self._iface)
            self._iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self._panel)
        self._panel.setUserVisible(True)
        self._panel.start()

    def remove(self) -> None:
        """Takes the entry and the panel out of QGIS."""
        self._iface.removePluginMenu(_TITLE, self._action)
        self._action.deleteLater()
        if self._panel is not None:
            self._panel.stop()
            self._iface.removeDockWidget(self._panel)
            self._panel.deleteLater()
