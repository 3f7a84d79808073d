"""Turns a finished GeoTIFF into a VRT and a VRT into a GeoTIFF, so that a raster output may be either."""

from __future__ import annotations

from functools import reduce
from pathlib import Path

from osgeo import gdal

from ..disk import require_room_in
from ..progress import Progress
from .write_errors import gdal_writing, require_whole_tiff

_GEOTIFF_OPTIONS = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "BIGTIFF=IF_SAFER", "PHOTOMETRIC=MINISBLACK"]


def wrap_in_vrt(geotiff: Path, vrt: Path) -> None:
    """Writes a VRT with the GeoTIFF's legend and metadata. It finds the GeoTIFF beside it, by name."""
    with gdal_writing(vrt):
        source = gdal.Open(str(geotiff))
        source.GetProjection()  # GDAL reads the sidecar with the class names only after this.
        gdal.Translate(str(vrt), source, format="VRT").Close()
        source.Close()
    require_room_in(vrt.parent)


def copy_to_geotiff(vrt: Path, geotiff: Path, progress: Progress) -> None:
    """Copies all of a VRT's pixels into a GeoTIFF, in a data type that holds every band."""

    def go_on(*_: object) -> bool:
        return not progress.is_cancelled()

    try:
        with gdal_writing(geotiff):
            source = gdal.Open(str(vrt))
            types = [source.GetRasterBand(number + 1).DataType for number in range(source.RasterCount)]
            data_type = reduce(gdal.DataTypeUnion, types)
            gdal.Translate(
                str(geotiff), source, outputType=data_type, creationOptions=_GEOTIFF_OPTIONS, callback=go_on
            ).Close()
            source.Close()
    finally:
        progress.check()  # GDAL reports cancelling as a failure.
    require_room_in(geotiff.parent)
    require_whole_tiff(geotiff)
