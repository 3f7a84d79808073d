"""Chooses a CRS in which lengths and areas can be measured in true metres."""

from __future__ import annotations

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.ground import TOLERATED_DISTORTION, spatial_reference, square_metres_per_unit, transform_points
from ..language import tr


def metric_crs(layer: Features) -> str:
    """The layer's own CRS if it is in true metres, and otherwise an equal-area one that is centred on the layer."""
    if not layer.crs:
        raise LandsightError(
            tr(
                "{layer} has no coordinate reference system, so its sizes in metres are unknown. Assign it one (Layer "
                "Properties > Source, or the algorithm 'Assign projection').",
                layer=layer.name,
            )
        )
    if layer.bounds is None:
        raise LandsightError(tr("{layer} has no feature with a geometry. Choose another layer.", layer=layer.name))
    corners = np.reshape(layer.bounds, (2, 2))
    if (np.abs(square_metres_per_unit(corners, layer.crs) - 1) <= TOLERATED_DISTORTION).all():
        return layer.crs
    [[longitude, latitude]] = transform_points(corners.mean(axis=0, keepdims=True), layer.crs, "EPSG:4326")
    if not np.isfinite(latitude) or abs(latitude) > 90:
        raise LandsightError(
            tr("The coordinates of {layer} do not fit its CRS. Assign it the right one.", layer=layer.name)
        )
    return str(spatial_reference(f"+proj=laea +lat_0={latitude} +lon_0={longitude} +datum=WGS84").ExportToWkt())
