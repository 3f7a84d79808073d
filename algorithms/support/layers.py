"""Opens the layers that an algorithm was given, as the core's rasters and features.

This happens on QGIS's main thread, so that the work in the background never touches a live layer.
"""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterDefinition,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QVariant

from ...core.errors import LandsightError
from ...core.geo.features import Features
from ...core.geo.session import is_raster_file
from ...core.qml import raster_style
from ...core.rasters.raster import Raster, describe
from .layer_features import LayerFeatures, crs_as_wkt, style_in_qgis
from .parameter_types import SheetsInput, flattened

# A Path is a file, zip or folder of sheets that has not been opened yet.
Layer = Raster | Features | Path

# Undoing a band's scale leaves rounding errors, with which a nodata range could miss its own end.
_NODATA_DECIMALS = 6


def take_layers(
    algorithm: QgsProcessingAlgorithm, parameters: dict[Any, Any], context: QgsProcessingContext
) -> dict[str, list[Layer]]:
    """The layers of each layer parameter that is set, by the parameter's name."""
    layers: dict[str, list[Layer]] = {}
    for definition in algorithm.parameterDefinitions():
        name = definition.name()
        value = parameters.get(name)
        if _is_unset(value):
            continue
        if definition.type() in ("raster", "layer", "multilayer"):
            layers[name] = []
            for item in flattened(value):
                layers[name] += _take_item(algorithm, definition, item, context)
        elif definition.type() == "source":
            layers[name] = [_take_source(algorithm, parameters, name, context)]
    return layers


def _is_unset(value: object) -> bool:
    return value is None or type(value) is QVariant or (isinstance(value, str) and not value)


def _take_source(
    algorithm: QgsProcessingAlgorithm, parameters: dict[Any, Any], name: str, context: QgsProcessingContext
) -> LayerFeatures:
    """Opens a feature source, which may be only the selected features of its layer."""
    source = algorithm.parameterAsSource(parameters, name, context)
    whole_layer = parameters[name]
    if isinstance(whole_layer, QgsProcessingFeatureSourceDefinition):
        whole_layer = whole_layer.source
    layer = algorithm.parameterAsVectorLayer({name: whole_layer}, name, context)
    if source is None or layer is None:
        raise LandsightError(algorithm.invalidSourceError(parameters, name))
    return LayerFeatures(layer, context, source)


def _take_item(
    algorithm: QgsProcessingAlgorithm,
    definition: QgsProcessingParameterDefinition,
    item: Any,
    context: QgsProcessingContext,
) -> list[Layer]:
    """Opens one item of a parameter's value: a path, a layer, or a layer's name or id.

    A raster file goes straight to GDAL, for the reason given in `parameter_types`.
    """
    name, kind = definition.name(), definition.type()
    if _is_unloaded_path(item, context):
        if isinstance(definition, SheetsInput):
            return [Path(item)]
        if kind == "raster" or (is_raster_file(item) and not item.lower().endswith(".gpkg")):
            return [describe(item)]
    if kind == "multilayer":
        loaded = algorithm.parameterAsLayerList({name: [item]}, name, context) or [None]
    elif kind == "raster":
        loaded = [algorithm.parameterAsRasterLayer({name: item}, name, context)]
    else:
        loaded = [algorithm.parameterAsLayer({name: item}, name, context)]
    return [_take_loaded(layer, name, item, context) for layer in loaded]


def _is_unloaded_path(item: object, context: QgsProcessingContext) -> bool:
    """Whether the item is the path of a file that is no layer of the project.

    A file that is also a layer may have a filter or edits, and is read as that layer.
    """
    if not isinstance(item, str) or not os.path.exists(item):
        return False
    return QgsProcessingUtils.mapLayerFromString(item, context, allowLoadingNewLayers=False) is None


def _take_loaded(
    layer: QgsMapLayer | None, name: str, value: object, context: QgsProcessingContext
) -> Raster | Features:
    if isinstance(layer, QgsRasterLayer) and layer.isValid():
        return _as_raster(layer, context)
    if isinstance(layer, QgsVectorLayer) and layer.isValid():
        return LayerFeatures(layer, context)
    raise LandsightError(f"{name}: '{value}' cannot be opened as a raster or vector layer. Check its path and format.")


def _as_raster(layer: QgsRasterLayer, context: QgsProcessingContext) -> Raster:
    """Describes the layer's file, with the style, the CRS and the extra nodata values that the user has set in QGIS."""
    if layer.providerType() != "gdal":
        raise LandsightError(f"{layer.name()} is not a raster file. Export the area that you need to a GeoTIFF first.")
    path = layer.source().split("|")[0]
    raster = describe(path, layer.name())
    if qml := style_in_qgis(layer, context):
        raster = raster.with_style(raster_style(qml))
    provider = layer.dataProvider()
    if layer.crs().isValid() and layer.crs() != provider.crs():
        raster = raster.with_crs(crs_as_wkt(layer.crs()))
    bands = []
    for number, band in enumerate(raster.bands, 1):
        hidden = []
        for nodata in provider.userNoDataValues(number):
            # QGIS holds these in scaled values, and the core in stored ones.
            ends = [(end - band.offset) / band.scale for end in (nodata.min(), nodata.max())]
            hidden.append((round(min(ends), _NODATA_DECIMALS), round(max(ends), _NODATA_DECIMALS)))
        bands.append(replace(band, hidden=tuple(hidden)))
    return replace(raster, bands=tuple(bands))
