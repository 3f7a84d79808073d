"""Where a raster lies on the map, by the same rules as QGIS draws it."""

from __future__ import annotations

from osgeo import gdal

from ..errors import LandsightError
from ..geo.grid import Grid
from ..language import tr, translatable

_NOT_GEOREFERENCED = (0.0, 1.0, 0.0, 0.0, 0.0, 1.0)  # the transform that GDAL reports for a file without one
WARP_REMEDY = translatable("Put it on a map grid first, with Raster > Projections > Warp (gdal:warpreproject)")


def grid_of(dataset: gdal.Dataset, name: str) -> Grid:
    """The grid of an open raster. One whose pixels lie on no regular grid is refused.

    A geotransform comes first, then control points, and then a sensor model.
    """
    height, width = dataset.RasterYSize, dataset.RasterXSize
    transform = tuple(dataset.GetGeoTransform())
    if transform != _NOT_GEOREFERENCED:
        return Grid(height, width, transform, dataset.GetProjection())
    if dataset.GetGCPCount():
        # Without approximation, GDAL gives a transform only if every point fits it within a quarter of a pixel.
        with gdal.ExceptionMgr(useExceptions=False), gdal.quiet_errors():
            fitted = gdal.GCPsToGeoTransform(dataset.GetGCPs(), 0)
        if fitted is None:
            raise LandsightError(
                tr("{name} is placed by control points that bend it. {remedy}.", name=name, remedy=tr(WARP_REMEDY))
            )
        return Grid(height, width, tuple(fitted), dataset.GetGCPProjection())
    if dataset.GetMetadata("RPC"):
        raise LandsightError(
            tr(
                "{name} is placed only by its sensor model (RPC), and is not orthorectified. {remedy}, with '-rpc -to "
                "RPC_DEM=heights.tif' as extra parameters.",
                name=name,
                remedy=tr(WARP_REMEDY),
            )
        )
    if dataset.GetMetadata("GEOLOCATION"):
        raise LandsightError(
            tr("{name} is placed by arrays of longitudes and latitudes. {remedy}.", name=name, remedy=tr(WARP_REMEDY))
        )
    return Grid(height, width, transform, dataset.GetProjection())


def is_placed(grid: Grid) -> bool:
    """Whether a grid has map coordinates, and not just its columns and rows."""
    return grid.transform != _NOT_GEOREFERENCED
