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
    while _registered:
        QgsApplication.processingRegistry().removeProvider(_registered.pop())


class Plugin:
    def initProcessing(self) -> None:
        register()

    def initGui(self) -> None:
        register()

    def unload(self) -> None:
        unregister()
