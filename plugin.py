"""What QGIS loads. Scripts call `register` themselves."""

from __future__ import annotations

from qgis.core import QgsApplication

from .algorithms.provider import Provider

# QGIS does not keep the Python side of a provider alive.
_registered: list[Provider] = []


def register() -> None:
    """Adds the provider `landsight` to Processing, once."""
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

    def initProcessing(self) -> None:
        """Starts the plugin in qgis_process, which has no window."""
        register()

    def initGui(self) -> None:
        """Starts the plugin in the QGIS application."""
        register()

    def unload(self) -> None:
        """Stops the plugin when it is disabled or QGIS closes."""
        unregister()
