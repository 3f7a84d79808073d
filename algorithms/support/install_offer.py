"""Offers to install a package at the moment when an algorithm fails for lack of it."""

from __future__ import annotations

from functools import cache

from qgis.PyQt.QtCore import QCoreApplication, QObject, Qt, pyqtSignal, pyqtSlot

from ...core.language import tr
from ...core.runtime.imports import MissingPackage


def offer_installation(error: BaseException) -> None:
    """Asks the user whether to install what `error` misses. Any thread may call it, and it does not wait.

    It does nothing for other errors, nor where QGIS has no window.
    """
    if isinstance(error, MissingPackage):
        import qgis.utils

        if qgis.utils.iface is not None:
            _offer().wanted.emit(error.package, error.for_training)


@cache
def _offer() -> _Offer:
    return _Offer()


class _Offer(QObject):
    """Shows the question on the main thread, the only one that may make windows."""

    wanted = pyqtSignal(str, bool)

    def __init__(self) -> None:
        super().__init__()
        self._is_open = False  # A batch fails once for each row, and is asked only once.
        if application := QCoreApplication.instance():
            self.moveToThread(application.thread())
        self.wanted.connect(self._ask, Qt.ConnectionType.QueuedConnection)  # type: ignore[call-arg]

    @pyqtSlot(str, bool)
    def _ask(self, package: str, for_training: bool) -> None:
        import qgis.utils
        from qgis.PyQt.QtWidgets import QApplication, QMessageBox

        if self._is_open:
            return
        self._is_open = True
        box = QMessageBox(QApplication.activeWindow() or qgis.utils.iface.mainWindow())
        box.setIcon(QMessageBox.Icon.Question)
        box.setWindowTitle("Landsight")
        box.setText(tr("This tool needs the Python package {package}. Do you want to install it?", package=package))
        box.setInformativeText(
            tr("Check environment opens with the right boxes ticked. Press Run there, and then run this tool again.")
        )
        install = box.addButton(tr("Install…"), QMessageBox.ButtonRole.AcceptRole)
        box.addButton(tr("Not now"), QMessageBox.ButtonRole.RejectRole)
        box.exec()
        agreed = box.clickedButton() is install
        box.deleteLater()
        try:
            if agreed:
                _open_installer(for_training)
        finally:
            self._is_open = False


def _open_installer(for_training: bool) -> None:
    """Opens the dialog of Check environment, filled in. Nothing is installed until the user presses Run."""
    import processing  # type: ignore[import-untyped]

    processing.execAlgorithmDialog("landsight:checkenvironment", {"INSTALL": True, "TRAINING": for_training})
