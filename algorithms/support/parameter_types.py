"""Processing's parameter types, changed where their own behaviour does not suit.

The inputs accept an existing file without opening it. QGIS's own check loads the file, which reads all of a mosaic
and saves statistics in it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from qgis.core import (
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
)

from ...core.errors import LandsightError

# The extensions of raster outputs, and GDAL's name for each format.
RASTER_FORMATS = {"tif": "GTiff", "tiff": "GTiff", "vrt": "VRT"}


def flattened(value: Any) -> list[Any]:
    """A parameter's value as a flat list, however it was nested.

    >>> flattened(["a.tif", ("b.tif", "c.tif")]), flattened("a.tif")
    (['a.tif', 'b.tif', 'c.tif'], ['a.tif'])
    """
    if not isinstance(value, list | tuple):
        return [value]
    items = []
    for part in value:
        items += flattened(part)
    return items


def accepts_paths(qgis_check: Callable[[Any, Any], bool], value: Any, context: Any) -> bool:
    """Applies QGIS's check to all of the value but the paths that exist."""
    items = flattened(value)
    others = [item for item in items if not (isinstance(item, str) and os.path.exists(item))]
    if len(others) == len(items):
        return qgis_check(value, context)
    return not others or qgis_check(others, context)


class RasterInput(QgsProcessingParameterRasterLayer):
    """One raster."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return accepts_paths(super().checkValueIsAcceptable, value, context)


class LayerInput(QgsProcessingParameterMapLayer):
    """One raster or vector layer."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return accepts_paths(super().checkValueIsAcceptable, value, context)


class LayersInput(QgsProcessingParameterMultipleLayers):
    """Several layers."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return accepts_paths(super().checkValueIsAcceptable, value, context)


class FeaturesInput(QgsProcessingParameterFeatureSource):
    """One vector layer. QGIS itself does not find one that lies in a folder of an archive."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        if context is not None and isinstance(value, str) and os.path.isfile(value):
            try:
                from ...core.rasters.archives import vector_within

                value = vector_within(value)
            except (LandsightError, ImportError):
                return True  # The run will give the cause, which this check cannot.
        return super().checkValueIsAcceptable(value, context)


class SheetsInput(LayersInput):
    """Map sheets, whose paths are read without QGIS: zips and folders are no layers, and there may be thousands."""


class RasterOutput(QgsProcessingParameterRasterDestination):
    """An output that the algorithm writes as a GeoTIFF. It is converted if the user asks for a VRT."""

    def defaultFileExtension(self) -> str:
        return "tif"


class VirtualRasterOutput(RasterOutput):
    """An output that the algorithm writes as a VRT. It is converted if the user asks for a GeoTIFF."""

    def defaultFileExtension(self) -> str:
        return "vrt"

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return sorted(RASTER_FORMATS, key=lambda extension: extension != "vrt")  # A dialog proposes the first.
