"""Opens the layers that an algorithm was given, as the core's rasters and features.

This happens on QGIS's main thread, so that the work in the background never touches a live layer.
"""

from __future__ import annotations

import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QVariant

from ...core.errors import LandsightError
from ...core.geo.features import Features
from ...core.geo.grid import extent_text
from ...core.geo.session import is_raster_file, with_open_options
from ...core.language import tr
from ...core.prepare.stack import as_imagery, open_product
from ...core.qml import qml_beside, raster_style
from ...core.rasters.archives import holds_only_rasters, vector_within
from ...core.rasters.download import DEFAULT_PIXEL_SIZE
from ...core.rasters.extent import Extent, cut_to
from ...core.rasters.placement import is_placed
from ...core.rasters.raster import Band, Raster, describe
from .extent import LIMITED_INPUT
from .layer_features import LayerFeatures, as_bounds, crs_as_wkt, style_in_qgis
from .parameter_types import SheetsInput, flattened
from .web_map import WEB_PROVIDERS, WebMap

# A Path is a file, zip or folder of sheets that has not been opened yet.
Layer = Raster | Features | Path | WebMap

_IMAGERY = ("INPUT", "IMAGE", "IMAGES")  # the parameters that also take a satellite product
_EXTENT_TEXT = re.compile(r"(?:[-+\d.eE\s]+,){3}[-+\d.eE\s]+(?:\[(?P<crs>.*)\])?\s*")
# Undoing a band's scale leaves rounding errors, with which a nodata range could miss its own end.
_NODATA_DECIMALS = 6
# In pixels. QGIS draws a rotated raster through an upright copy, whose edges are rounded to its own pixels.
_PLACE_TOLERANCE = 2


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
        if name == LIMITED_INPUT and algorithm.parameterDefinition("EXTENT"):
            layers[name] = [_take_limited(algorithm, definition, parameters, context)]
        elif definition.type() in ("raster", "layer", "multilayer"):
            layers[name] = []
            for item in flattened(value):
                take = _take_imagery if name in _IMAGERY else _take_item
                layers[name] += take(algorithm, definition, item, context)
        elif definition.type() == "source":
            layers[name] = [_take_source(algorithm, parameters, name, context)]
    return layers


def _is_unset(value: object) -> bool:
    return value is None or type(value) is QVariant or (isinstance(value, str) and not value)


def _take_source(
    algorithm: QgsProcessingAlgorithm, parameters: dict[Any, Any], name: str, context: QgsProcessingContext
) -> LayerFeatures:
    """Opens a feature source, which may be only the selected features of its layer."""
    if _is_unloaded_path(parameters[name], context):
        parameters = parameters | {name: vector_within(parameters[name])}
    source = algorithm.parameterAsSource(parameters, name, context)
    whole_layer = parameters[name]
    if isinstance(whole_layer, QgsProcessingFeatureSourceDefinition):
        whole_layer = whole_layer.source
    layer = algorithm.parameterAsVectorLayer({name: whole_layer}, name, context)
    if source is None or layer is None:
        raise _cannot_open(name, parameters[name], tr("vector"))
    return LayerFeatures(layer, context, source, is_whole=isinstance(parameters[name], str | QgsVectorLayer))


def _take_limited(
    algorithm: QgsProcessingAlgorithm,
    definition: QgsProcessingParameterDefinition,
    parameters: dict[Any, Any],
    context: QgsProcessingContext,
) -> Layer:
    """Opens the image of an algorithm that has an EXTENT: a raster cut to it, or a web layer to download there."""
    name = definition.name()
    item = flattened(parameters[name])[0]
    extent = _take_extent(algorithm, parameters, context)
    if not _is_unloaded_path(item, context):
        layer = algorithm.parameterAsRasterLayer({name: item}, name, context)
        if layer is not None and layer.isValid() and layer.providerType() in WEB_PROVIDERS:
            metres = 0.0
            if not _is_unset(parameters.get("WEB_PIXEL_SIZE")):
                metres = algorithm.parameterAsDouble(parameters, "WEB_PIXEL_SIZE", context)
            return WebMap(layer, extent, metres or DEFAULT_PIXEL_SIZE)
    image = _take_imagery(algorithm, definition, item, context)[0]
    return cut_to(image, extent) if extent and isinstance(image, Raster) else image


def _take_extent(
    algorithm: QgsProcessingAlgorithm, parameters: dict[Any, Any], context: QgsProcessingContext
) -> Extent | None:
    """EXTENT, or None if unset. Bare numbers are in the image's CRS, as in QGIS's own algorithms."""
    value = parameters.get("EXTENT")
    if isinstance(value, QgsProperty):
        value, _ = value.value(context.expressionContext())
    if _is_unset(value):
        return None
    bounds = as_bounds(algorithm.parameterAsExtent({"EXTENT": value}, "EXTENT", context))
    if bounds is None or not all(map(math.isfinite, bounds)) or bounds[0] >= bounds[2] or bounds[1] >= bounds[3]:
        raise LandsightError(
            tr("EXTENT must be a rectangle with an area, as 'xmin,xmax,ymin,ymax [CRS]', not '{value}'.", value=value)
        )
    if type(value) in (QgsRectangle, QgsGeometry):
        return Extent(bounds)
    # QGIS would give the project's CRS for text that names none, or an unknown one.
    if isinstance(value, str) and (text := _EXTENT_TEXT.fullmatch(value)):
        crs = crs_as_wkt(QgsCoordinateReferenceSystem(text["crs"] or ""))
        if text["crs"] and not crs:
            raise LandsightError(
                tr("EXTENT has the unknown CRS '{crs}'. Give a code such as [EPSG:5186].", crs=text["crs"])
            )
        return Extent(bounds, crs)
    return Extent(bounds, crs_as_wkt(algorithm.parameterAsExtentCrs({"EXTENT": value}, "EXTENT", context)))


def _take_imagery(
    algorithm: QgsProcessingAlgorithm,
    definition: QgsProcessingParameterDefinition,
    item: Any,
    context: QgsProcessingContext,
) -> list[Layer]:
    """As `_take_item`, but a product's folder, archive, metadata or band file stands for the whole product."""
    if _is_unloaded_path(item, context) and (product := open_product(item)):
        return [product]
    layers = _take_item(algorithm, definition, item, context)
    return [as_imagery(layer) if isinstance(layer, Raster) else layer for layer in layers]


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
        if kind == "raster" or _is_only_a_raster(item):
            return [describe(item)]
        item = vector_within(item)
    if kind == "multilayer":
        loaded = algorithm.parameterAsLayerList({name: [item]}, name, context) or [None]
    elif kind == "raster":
        loaded = [algorithm.parameterAsRasterLayer({name: item}, name, context)]
    else:
        loaded = [algorithm.parameterAsLayer({name: item}, name, context)]
    return [_take_loaded(layer, name, item, context) for layer in loaded]


def _is_only_a_raster(path: str) -> bool:
    """Whether a file can only be meant as a raster. QGIS finds out what is in a GeoPackage."""
    return holds_only_rasters(path) or (is_raster_file(path) and not path.lower().endswith((".gpkg", ".gdb")))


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
    raise _cannot_open(name, value, tr("raster or vector"))


def _cannot_open(name: str, value: object, kind: str) -> LandsightError:
    return LandsightError(
        tr(
            "{name}: '{value}' cannot be opened as a {kind} layer. Check its path and format, and that it is not "
            "incomplete or damaged.",
            name=name,
            value=value,
            kind=kind,
        )
    )


def _as_raster(layer: QgsRasterLayer, context: QgsProcessingContext) -> Raster:
    """Describes the layer's file, with the open options, style, CRS and nodata values that are set in QGIS."""
    if layer.providerType() != "gdal":
        raise LandsightError(
            tr("{layer} is not a raster file. Export the area that you need to a GeoTIFF first.", layer=layer.name())
        )
    file, *settings = layer.source().split("|")
    options = [setting.removeprefix("option:") for setting in settings if setting.startswith("option:")]
    raster = describe(with_open_options(file, options) if options else file, layer.name())
    _require_same_place(raster, layer)
    raster = raster.with_style(raster_style(style_in_qgis(layer, context) or qml_beside(file)))
    provider = layer.dataProvider()
    if layer.crs().isValid() and (layer.crs() != provider.crs() or not raster.grid.crs):
        raster = raster.with_crs(crs_as_wkt(layer.crs()))
    bands = tuple(_with_users_nodata(band, number, provider) for number, band in enumerate(raster.bands, 1))
    return replace(raster, bands=bands)


def _require_same_place(raster: Raster, layer: QgsRasterLayer) -> None:
    """Refuses a layer that QGIS draws somewhere else than where its file says it lies."""
    shown_bounds = as_bounds(layer.dataProvider().extent())
    if shown_bounds is None or not is_placed(raster.grid):
        return
    _, a, b, _, c, d = raster.grid.transform
    tolerance = _PLACE_TOLERANCE * max(math.hypot(a, c), math.hypot(b, d))
    if any(abs(own - drawn) > tolerance for own, drawn in zip(raster.grid.bounds(), shown_bounds, strict=True)):
        raise LandsightError(
            tr(
                "QGIS draws {raster} at {shown}, but its file lies at {stored}. If the file has changed, add it to "
                "the project again. Otherwise export the layer to a GeoTIFF, and use that.",
                raster=raster.name,
                shown=extent_text(shown_bounds),
                stored=extent_text(raster.grid.bounds()),
            )
        )


def _with_users_nodata(band: Band, number: int, provider: QgsRasterDataProvider) -> Band:
    """The band with the nodata of the layer's Transparency tab: the file's own only if ticked, and any further."""
    if provider.sourceHasNoDataValue(number) and not provider.useSourceNoDataValue(number):
        band = replace(band, nodata=None)
    hidden = []
    for nodata in provider.userNoDataValues(number):
        # QGIS holds these in scaled values, and the core in stored ones. NaN stands for an open end.
        low = -math.inf if math.isnan(nodata.min()) else nodata.min()
        high = math.inf if math.isnan(nodata.max()) else nodata.max()
        ends = [round((end - band.offset) / band.scale, _NODATA_DECIMALS) for end in (low, high)]
        hidden.append((min(ends), max(ends)))
    return replace(band, hidden=tuple(hidden))
