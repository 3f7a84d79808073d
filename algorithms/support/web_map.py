"""An XYZ, WMTS or WMS layer, which becomes a raster by downloading an extent of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

import numpy as np
from qgis.core import (
    Qgis,
    QgsNetworkAccessManager,
    QgsNetworkReplyContent,
    QgsRasterBlockFeedback,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt, QThread, QTimer
from qgis.PyQt.QtGui import QImage
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

from ...core.errors import LandsightError
from ...core.geo.grid import Grid
from ...core.geo.ground import pixel_size
from ...core.language import tr
from ...core.progress import Progress
from ...core.rasters.download import download, download_grid
from ...core.rasters.extent import Extent
from ...core.rasters.raster import Raster, describe
from ...core.runtime.resume import work_folder
from .layer_features import as_bounds, crs_as_wkt

WEB_PROVIDERS = ("wms", "arcgismapserver")  # QGIS's "wms" also reads XYZ, WMTS and MBTiles.
_CANCEL_CHECK_MILLISECONDS = 100
# QGIS paints each tile up to a pixel too large. Painting it this much enlarged divides that error.
_XYZ_ENLARGEMENT = 3


class WebMap:
    """A web layer and the grid on which to fetch it. Make it on QGIS's main thread, and fetch it on any."""

    def __init__(self, layer: QgsRasterLayer, extent: Extent | None, metres: float) -> None:
        # A layer that was given as a string is named after its address, which may hold a key.
        self.name = "the web map" if re.search("[=/{]", layer.name()) else layer.name()
        if extent is None:
            raise LandsightError(
                tr("{name} is a web layer, so it needs an EXTENT: the area to download.", name=self.name)
            )
        provider = layer.dataProvider()
        area = as_bounds(provider.extent())
        if area is None:
            raise LandsightError(
                tr("{name} does not say what area it covers. Export it to a GeoTIFF first.", name=self.name)
            )
        self.grid = download_grid(
            self.name, area, crs_as_wkt(layer.crs()), provider.nativeResolutions(), extent, metres
        )
        self._source = layer.source()
        self._enlargement = 1
        if "type=xyz" in self._source.split("&"):
            layer = _down_to(layer, self.grid.transform[1])
            self._enlargement = _XYZ_ENLARGEMENT
        self._provider = layer.dataProvider().clone()
        self._provider.moveToThread(None)  # so that another thread may take it

    def folder(self) -> Path:
        """Where the download lies until the run succeeds, so that an interrupted run resumes on the same pixels."""
        return work_folder("web map", self._source, self.grid)

    def fetch(self, progress: Progress) -> Raster:
        """Downloads the extent, unless an unfinished run has done so."""
        path = self.folder() / "image.tif"
        metres = max(pixel_size(self.grid) or (0,))
        progress.info(
            tr(
                "Taking {name} at {metres:.2g} m a pixel: {width:,} by {height:,} pixels.",
                name=self.name,
                metres=metres,
                width=self.grid.width,
                height=self.grid.height,
            )
        )
        if not path.exists():
            progress.status(tr("Downloading {name}", name=self.name))
            self._provider.moveToThread(QThread.currentThread())
            download(lambda grid: self._picture(grid, progress), self.grid, path, self.name, progress)
            progress.status("")
        return describe(path, self.name)

    def _picture(self, grid: Grid, progress: Progress) -> np.ndarray:
        """Fetches a grid as (4, rows, columns) bytes of red, green, blue and alpha."""
        feedback = QgsRasterBlockFeedback()
        factor = self._enlargement
        height, width = grid.height * factor, grid.width * factor
        with _cancelled_with(progress, feedback), _failed_requests() as failures:
            block = self._provider.block(1, QgsRectangle(*grid.bounds()), width, height, feedback)
        progress.check()
        picture = np.zeros((4, *grid.whole.shape), np.uint8)
        if block.isValid() and block.dataType() in (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied):
            image = block.image().convertToFormat(QImage.Format.Format_RGBA8888)
            data = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8)
            picture = data.reshape(height, width, 4)[factor // 2 :: factor, factor // 2 :: factor].transpose(2, 0, 1)
        # QGIS leaves a failed tile transparent, and mostly says nothing.
        if (failures or feedback.errors()) and not picture[3].all():
            reason = next(iter(failures.values()), tr("the server sent an error"))
            raise LandsightError(
                tr(
                    "Some tiles of {name} could not be downloaded: {reason}. Try again later. If the service has no "
                    "tiles for part of EXTENT, draw it smaller. If it has none this fine, set a larger WEB_PIXEL_SIZE.",
                    name=self.name,
                    reason=reason,
                )
            )
        return picture


def _down_to(layer: QgsRasterLayer, resolution: float) -> QgsRasterLayer:
    """A copy of an XYZ layer without the zoom levels that are finer than one of its resolutions."""
    settings = [setting for setting in layer.source().split("&") if not setting.startswith("zmax=")]
    first = next((int(setting.removeprefix("zmin=")) for setting in settings if setting.startswith("zmin=")), 0)
    last = first + sum(other > resolution for other in layer.dataProvider().nativeResolutions())
    return QgsRasterLayer("&".join([*settings, f"zmax={last}"]), layer.name(), "wms")


@contextmanager
def _cancelled_with(progress: Progress, feedback: QgsRasterBlockFeedback) -> Iterator[None]:
    """Aborts the requests when the run is cancelled. QGIS runs this thread's timers while it waits for them."""

    def pass_on() -> None:
        if progress.is_cancelled():
            feedback.cancel()

    timer = QTimer()
    timer.timeout.connect(pass_on, Qt.ConnectionType.DirectConnection)
    timer.start(_CANCEL_CHECK_MILLISECONDS)
    try:
        yield
    finally:
        timer.stop()


@contextmanager
def _failed_requests() -> Iterator[dict[str, str]]:
    """Collects why this thread's requests failed, by their address. One that succeeds when repeated is dropped."""
    failures: dict[str, str] = {}

    def note(reply: QgsNetworkReplyContent) -> None:
        address = reply.request().url().toString()
        failures.pop(address, None)
        if reason := _failure_of(reply):
            failures[address] = reason

    manager = QgsNetworkAccessManager.instance()
    signal = manager.finished[QgsNetworkReplyContent]
    signal.connect(note, Qt.ConnectionType.DirectConnection)
    try:
        yield failures
    finally:
        signal.disconnect(note)


def _failure_of(reply: QgsNetworkReplyContent) -> str:
    """Why a reply holds no picture, or "". It never quotes the address, which may hold a key."""
    status = reply.attribute(QNetworkRequest.Attribute.HttpStatusCodeAttribute)
    if isinstance(status, int) and status >= HTTPStatus.BAD_REQUEST:
        return tr("the server answered with HTTP status {status}", status=status)
    if reply.error() != QNetworkReply.NetworkError.NoError:
        return tr("there was no answer, or it broke off")
    content_type = reply.rawHeader(b"Content-Type").data().lower()
    is_text = content_type.startswith(b"text/") or b"xml" in content_type or b"json" in content_type
    if is_text and status == HTTPStatus.OK:
        return tr("the server sent a message instead of a picture")
    return ""
