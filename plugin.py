"""What QGIS loads. Scripts call `register` themselves."""

from __future__ import annotations

import sys
from typing import Any

from qgis.core import Qgis, QgsApplication, QgsProcessingProvider

OLDEST_QGIS = (3, 40)
OLDEST_PYTHON = (3, 10)
# QGIS does not keep the Python side of a provider alive.
_registered: list[QgsProcessingProvider] = []


def why_too_old() -> str:
    """Says why Landsight cannot run in this QGIS, and what to do. The text is empty if it can."""
    # The number is 34000 for 3.40.0. Qgis.versionInt is newer than some of the versions to refuse.
    qgis = divmod(Qgis.QGIS_VERSION_INT // 100, 100)
    python = sys.version_info[:2]
    if qgis < OLDEST_QGIS:
        return f"Landsight needs QGIS {_dotted(OLDEST_QGIS)} or later, and this is {_dotted(qgis)}. Update QGIS."
    if python < OLDEST_PYTHON:
        return (
            f"Landsight needs Python {_dotted(OLDEST_PYTHON)} or later, and this QGIS has {_dotted(python)}. "
            "Install a QGIS that has a newer Python, such as the latest release."
        )
    return ""


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def register() -> None:
    """Adds the provider `landsight` to Processing, once."""
    if why_too_old():
        raise RuntimeError(why_too_old())
    from .algorithms.provider import Provider  # It is late, because an old Python cannot read it.

    if not _registered:
        provider = Provider()
        if QgsApplication.processingRegistry().addProvider(provider):
            _registered.append(provider)
            provider.add_workflows()


def unregister() -> None:
    """Removes the provider from Processing, if it is there."""
    while _registered:
        QgsApplication.processingRegistry().removeProvider(_registered.pop())


class Plugin:
    """The object that QGIS holds for the plugin."""

    def __init__(self, iface: Any = None) -> None:
        self._iface = iface  # None in qgis_process
        self._menu: Any = None

    def initProcessing(self) -> None:
        """Starts the plugin in qgis_process, which has no window."""
        if why_too_old():
            print(why_too_old(), file=sys.stderr)
        else:
            register()

    def initGui(self) -> None:
        """Starts the plugin in the QGIS application."""
        if why_too_old():
            self._iface.messageBar().pushCritical("Landsight", why_too_old())
            return
        register()
        if self._iface is not None:
            from .gui.menu import Menu  # It is late, because only the application has widgets.

            self._menu = Menu(self._iface)

    def unload(self) -> None:
        """Stops the plugin when it is disabled or QGIS closes."""
        if self._menu is not None:
            self._menu.remove()
            self._menu = None
        unregister()
