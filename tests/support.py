"""Makes small inputs, runs algorithms by id as a user would, and reads their outputs without Landsight."""

import weakref
from pathlib import Path

import numpy as np
import pytest
import shapely
from osgeo import gdal, gdal_array, ogr, osr
from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingException, QgsProcessingFeedback, QgsProject

ROOT = Path(__file__).resolve().parent.parent
# The top left corner of the default grid, whose pixels are one metre wide, in EPSG:5186.
LEFT, TOP = 200_000.0, 500_000.0
BGRN = ("blue", "green", "red", "nir")

_VECTOR_DRIVERS = {".shp": "ESRI Shapefile", ".gpkg": "GPKG"}
_FIELD_TYPES = {str: ogr.OFTString, int: ogr.OFTInteger64, float: ogr.OFTReal}
_MULTI_TYPES = (ogr.wkbMultiPoint, ogr.wkbMultiLineString, ogr.wkbMultiPolygon)
# The Processing contexts that `run` has used and that are still alive, for `close_layers`.
_contexts = weakref.WeakSet()


def spatial_reference(crs):
    """An OSR reference whose axes are x and then y."""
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
    """Writes a GeoTIFF and returns its absolute path.

    `values` is (rows, columns) or (bands, rows, columns), and lists become bytes. `names` are the bands' descriptions.
    `edit` is called with the open dataset before the pixels are written.
    """
    if dtype is None and not isinstance(values, np.ndarray):
        dtype = np.uint8
    values = np.asarray(values, dtype)
    if values.ndim == 2:
        values = values[None]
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
    """A raster file as a GDAL dataset."""
    with gdal.ExceptionMgr():
        dataset = gdal.Open(str(path))
        dataset.GetProjection()  # GDAL reads the sidecar with class names only after this
    return dataset


def mosaic(name, sheets):
    """Writes a VRT of some raster files, and returns its name."""
    with gdal.ExceptionMgr():
        gdal.BuildVRT(name, sheets).Close()
    return name


def pixels(path):
    """All the values of a raster file."""
    return opened(path).ReadAsArray()


def cells(left, top, right, bottom):
    """A rectangle in the columns and rows of the default grid."""
    return shapely.box(LEFT + left, TOP - bottom, LEFT + right, TOP - top)


def centre(column, row):
    """The centre of a pixel of the default grid, as a point."""
    return shapely.Point(LEFT + column + 0.5, TOP - row - 0.5)


def vector(name, geometries, /, crs="EPSG:5186", kind=None, options=(), **columns):
    """Writes a Shapefile or a GeoPackage, and returns its absolute path.

    Geometries are shapely's, WKT or None. Other keywords are columns; a trailing _ is dropped from their names.
    """
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {key.rstrip("_"): _plain_list(values) for key, values in columns.items()}
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        shapes = [_to_ogr(geometry) for geometry in geometries]
        kind = kind or _layer_type(shapes)
        dataset = ogr.GetDriverByName(_VECTOR_DRIVERS[path.suffix]).CreateDataSource(str(path))
        layer = dataset.CreateLayer(path.stem, spatial_reference(crs) if crs else None, kind, list(options))
        for key, values in columns.items():
            first = next((value for value in values if value is not None), 0)
            layer.CreateField(ogr.FieldDefn(key, _FIELD_TYPES[type(first)]))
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


def _plain_list(values):
    return np.asarray(values).tolist() if isinstance(values, np.ndarray) else list(values)


def _to_ogr(geometry):
    if geometry is None:
        return None
    if isinstance(geometry, str):
        return ogr.CreateGeometryFromWkt(geometry)
    return ogr.CreateGeometryFromWkb(geometry.wkb)


def _to_shapely(geometry):
    if geometry is None:
        return None
    return shapely.from_wkb(bytes(geometry.GetLinearGeometry().ExportToWkb()))


def _layer_type(shapes):
    """The multi-part type that holds these OGR geometries, or multipolygon if none suggests another."""
    kinds = [shape.GetGeometryType() for shape in shapes if shape is not None]
    collections = {ogr.GT_GetCollection(kind) or kind for kind in kinds}
    return next((kind for kind in collections if kind in _MULTI_TYPES), ogr.wkbMultiPolygon)


def moved(geometries, target, source="EPSG:5186"):
    """Geometries transformed into another CRS."""
    transformation = osr.CoordinateTransformation(spatial_reference(source), spatial_reference(target))
    return shapely.transform(geometries, lambda points: np.array(transformation.TransformPoints(points))[:, :2])


def records(path):
    """A layer's features as dictionaries, with the shapely geometry under 'shape'."""
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR)
        return [feature.items() | {"shape": _to_shapely(feature.GetGeometryRef())} for feature in dataset.GetLayer(0)]


def column(path, name):
    """One field's values, for each feature of a layer."""
    return [record[name] for record in records(path)]


def metric(path, measure, basis="pixels", key="value", map_name=None):
    """One measure from a METRICS table, by class. A whole-map figure is under None."""
    label = "name" if measure == "left_out" else "class"
    found = {}
    for row in records(path):
        if row["measure"] == measure and row["basis"] == basis and map_name in (None, row["map"]):
            found[row[label]] = row[key]
    return found


def text_file(name, text, encoding="utf-8"):
    """Writes a text file with its line ends as given, and returns its absolute path."""
    Path(name).write_bytes(text.encode(encoding))
    return str(Path(name).absolute())


class Log(QgsProcessingFeedback):
    """Collects a run's messages in `text`, and can cancel it at a percentage or at the start of a message."""

    def __init__(self, cancel_at=None):
        super().__init__()
        self.text = ""
        self._cancel_at = cancel_at
        if isinstance(cancel_at, int | float):
            self.progressChanged.connect(self._cancel_if_reached)

    def _cancel_if_reached(self, percent):
        if percent >= self._cancel_at:
            self.cancel()

    def pushInfo(self, message):
        self.text += message + "\n"
        if isinstance(self._cancel_at, str) and message.startswith(self._cancel_at):
            self.cancel()

    def pushWarning(self, message):
        self.text += f"WARNING {message}\n"

    def reportError(self, message, fatalError=False):
        self.text += f"ERROR {message}\n"


def run(name, log=None, context=None, **parameters):
    """Runs an algorithm by its id, and raises QgsProcessingException if it fails.

    Returns the results, with the log under 'log' and the context, which owns temporary layers, under 'context'.
    """
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(name if ":" in name else f"landsight:{name}")
    context = context or QgsProcessingContext()
    log = log or Log()
    _contexts.add(context)
    context.setProject(QgsProject.instance())
    parameters = {key: str(value) if isinstance(value, Path) else value for key, value in parameters.items()}
    valid, message = algorithm.checkParameterValues(parameters, context)
    if not valid:
        raise QgsProcessingException(message)
    results, succeeded = algorithm.run(parameters, context, log, {}, False)
    if not succeeded:
        raise QgsProcessingException(log.text)
    return results | {"log": log.text, "context": context}


def close_layers():
    """Closes the layers that runs have loaded, and those of the project. Call it before leaving a test's folder.

    QGIS computes statistics for a raster that it loads, and GDAL saves them when the layer closes: in an .aux.xml
    file, or by rewriting a VRT. A relative path is resolved only then. The traceback of a failed run keeps its context
    alive until some later garbage collection, which could thus write those files into the checkout.
    """
    for context in list(_contexts):
        context.temporaryLayerStore().removeAllMapLayers()
    _contexts.clear()
    QgsProject.instance().removeAllMapLayers()


def refused(pattern, name, **parameters):
    """The run must fail with this message, without a traceback, and change no file."""
    before = folder_state()
    with pytest.raises(QgsProcessingException, match=pattern) as caught:
        run(name, **parameters)
    assert "Traceback" not in str(caught.value)
    assert folder_state() == before


def folder_state():
    """The bytes of every file under the working directory, by path. A folder has False."""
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
