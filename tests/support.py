"""Makes small inputs, runs algorithms by id as a user would, and reads their outputs without Landsight."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal, gdal_array, ogr, osr
from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingException, QgsProcessingFeedback, QgsProject

ROOT = Path(__file__).resolve().parent.parent
LEFT, TOP = 200_000.0, 500_000.0
BGRN = ("blue", "green", "red", "nir")


def spatial_reference(crs):
    with osr.ExceptionMgr():
        reference = osr.SpatialReference()
        reference.SetFromUserInput(crs)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


def raster(
    name,
    values,
    *,
    dtype=None,
    pixel=1.0,
    transform=None,
    crs="EPSG:5186",
    nodata=None,
    names=(),
    options=(),
    edit=None,
):
    values = np.asarray(values, dtype or (None if isinstance(values, np.ndarray) else np.uint8))
    values = values[None] if values.ndim == 2 else values
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with gdal.ExceptionMgr():
        kind = gdal_array.NumericTypeCodeToGDALTypeCode(values.dtype)
        dataset = gdal.GetDriverByName("GTiff").Create(str(path), *values.shape[::-1], kind, list(options))
        if crs or transform:
            dataset.SetGeoTransform(transform or (LEFT, pixel, 0, TOP, 0, -pixel))
        if crs:
            dataset.SetSpatialRef(spatial_reference(crs))
        if edit:
            edit(dataset)
        for number, layer in enumerate(values, 1):
            band = dataset.GetRasterBand(number)
            band.WriteArray(np.ascontiguousarray(layer))
            if nodata is not None:
                band.SetNoDataValue(nodata)
            if names:
                band.SetDescription(names[number - 1])
        dataset.Close()
    return str(path)


def opened(path):
    with gdal.ExceptionMgr():
        dataset = gdal.Open(str(path))
        dataset.GetProjection()  # GDAL reads the sidecar with class names only after this
    return dataset


def mosaic(name, sheets):
    with gdal.ExceptionMgr():
        gdal.BuildVRT(name, sheets).Close()
    return name


def pixels(path):
    return opened(path).ReadAsArray()


def cells(left, top, right, bottom):
    """A rectangle in the columns and rows of the default grid."""
    return shapely.box(LEFT + left, TOP - bottom, LEFT + right, TOP - top)


def centre(column, row):
    return shapely.Point(LEFT + column + 0.5, TOP - row - 0.5)


def vector(name, geometries, /, crs="EPSG:5186", kind=None, options=(), **columns):
    """Geometries are shapely's, WKT or None. A trailing _ is dropped from column names."""
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        shapes = [
            g if g is None else ogr.CreateGeometryFromWkt(g) if isinstance(g, str) else ogr.CreateGeometryFromWkb(g.wkb)
            for g in geometries
        ]
        kinds = {ogr.GT_GetCollection(s.GetGeometryType()) or s.GetGeometryType() for s in shapes if s is not None}
        kind = kind or next((k for k in kinds if k in (4, 5, 6)), ogr.wkbMultiPolygon)
        dataset = ogr.GetDriverByName({".shp": "ESRI Shapefile", ".gpkg": "GPKG"}[path.suffix]).CreateDataSource(
            str(path)
        )
        layer = dataset.CreateLayer(path.stem, spatial_reference(crs) if crs else None, kind, list(options))
        columns = {
            key.rstrip("_"): np.asarray(v).tolist() if isinstance(v, np.ndarray) else list(v)
            for key, v in columns.items()
        }
        for key, values in columns.items():
            first = next((value for value in values if value is not None), 0)
            layer.CreateField(
                ogr.FieldDefn(key, {str: ogr.OFTString, int: ogr.OFTInteger64, float: ogr.OFTReal}[type(first)])
            )
        layer.StartTransaction()
        for row, shape in enumerate(shapes):
            feature = ogr.Feature(layer.GetLayerDefn())
            if shape is not None:
                feature.SetGeometry(ogr.ForceTo(shape, kind))
            for key, values in columns.items():
                feature[key] = values[row]
            layer.CreateFeature(feature)
        layer.CommitTransaction()
        dataset.Close()
    return str(path)


def moved(geometries, target, source="EPSG:5186"):
    transformation = osr.CoordinateTransformation(spatial_reference(source), spatial_reference(target))
    return shapely.transform(geometries, lambda points: np.array(transformation.TransformPoints(points))[:, :2])


def records(path):
    """A layer's features as dictionaries, with the shapely geometry under 'shape'."""
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR)
        return [
            feature.items()
            | {
                "shape": (g := feature.GetGeometryRef())
                and shapely.from_wkb(bytes(g.GetLinearGeometry().ExportToWkb()))
            }
            for feature in dataset.GetLayer(0)
        ]


def column(path, name):
    return [record[name] for record in records(path)]


def metric(path, measure, basis="pixels", key="value", map_name=None):
    """By class from a METRICS table; a whole-map figure is under None."""
    rows = (r for r in records(path) if (r["measure"], r["basis"]) == (measure, basis) and map_name in (None, r["map"]))
    return {(row["name"] if measure == "left_out" else row["class"]): row[key] for row in rows}


def text_file(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return str(Path(name).absolute())


class Log(QgsProcessingFeedback):
    """`cancel_at` is a percentage, or the start of a message."""

    def __init__(self, cancel_at=None):
        super().__init__()
        self.text, self._cancel_at = "", cancel_at
        if isinstance(cancel_at, int | float):
            self.progressChanged.connect(lambda percent: percent >= cancel_at and self.cancel())

    def pushInfo(self, message):
        self.text += message + "\n"
        if isinstance(self._cancel_at, str) and message.startswith(self._cancel_at):
            self.cancel()

    def pushWarning(self, message):
        self.text += f"WARNING {message}\n"

    def reportError(self, message, fatalError=False):
        self.text += f"ERROR {message}\n"


def run(name, log=None, context=None, **parameters):
    """The results, with the log under 'log' and the context, which owns temporary layers, under 'context'."""
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(name if ":" in name else f"landsight:{name}")
    context, log = context or QgsProcessingContext(), log or Log()
    context.setProject(QgsProject.instance())
    parameters = {key: str(value) if isinstance(value, Path) else value for key, value in parameters.items()}
    valid, message = algorithm.checkParameterValues(parameters, context)
    if not valid:
        raise QgsProcessingException(message)
    results, succeeded = algorithm.run(parameters, context, log, {}, False)
    if not succeeded:
        raise QgsProcessingException(log.text)
    return results | {"log": log.text, "context": context}


def refused(pattern, name, **parameters):
    """The run must fail with this message, without a traceback, and change no file."""
    before = folder_state()
    with pytest.raises(QgsProcessingException, match=pattern) as caught:
        run(name, **parameters)
    assert "Traceback" not in str(caught.value)
    assert folder_state() == before


def folder_state():
    # QGIS itself leaves statistics beside rasters that it opens, and SQLite its log beside a GeoPackage.
    paths = (path for path in Path().rglob("*") if not path.name.endswith((".aux.xml", "-wal", "-shm")))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def patchy(rng, shape, classes, side=7):
    """A class map of square patches."""
    coarse = rng.choice(np.array(classes, np.uint8), (shape[0] // side + 1, shape[1] // side + 1))
    return coarse.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]


def forest_scene(shape=(200, 260), seed=0):
    """Four Byte bands and their labels 1 to 3, which the colours give away."""
    rng = np.random.default_rng(seed)
    labels = patchy(rng, shape, [1, 2, 3], 40)
    colours = np.array([[0, 0, 0, 0], [60, 95, 70, 170], [50, 65, 45, 190], [150, 160, 170, 140]])
    return (colours.T[:, labels] + rng.integers(-9, 10, (4, *shape))).astype(np.uint8), labels
