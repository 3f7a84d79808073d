"""What labelling needs to know about a layer of sample points, and about the other layers of its project."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeatureRequest,
    QgsGeometry,
    QgsMapLayer,
    QgsMapLayerStyle,
    QgsPointXY,
    QgsProcessingUtils,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)

from ..algorithms.support.style_files import as_qml
from ..algorithms.support.tables import Table
from ..algorithms.support.vector_formats import format_of
from ..algorithms.support.vector_writer import write_vector_file
from ..core.accuracy.points import LABEL, PIXEL, STRATUM, STRATUM_SHARE
from ..core.errors import LandsightError
from ..core.language import tr
from ..core.legend import Entry, Legend, complete
from ..core.outputs import Outputs
from ..core.progress import SILENT
from ..core.qml import field_styles

_PROBES = 20  # points at which a raster is read, to tell whether it is a map
_CENTRE_TOLERANCE = 0.01  # of a pixel


def is_sample(layer: QgsMapLayer | None) -> bool:
    """Whether a layer holds the points of `samplepoints`, in any of their formats."""
    if not isinstance(layer, QgsVectorLayer) or layer.geometryType() != Qgis.GeometryType.Point:
        return False
    return all(layer.fields().lookupField(name) >= 0 for name in (LABEL, STRATUM, STRATUM_SHARE))


def chosen_sample(project: QgsProject, active: QgsMapLayer | None) -> QgsVectorLayer:
    """The points to label: the active layer, or else the project's only sample."""
    samples = [active] if is_sample(active) else [layer for layer in project.mapLayers().values() if is_sample(layer)]
    if not samples:
        raise LandsightError(tr("There are no sample points in this project. Run 'Draw sample points' first."))
    if len(samples) > 1:
        raise LandsightError(tr("Select the layer of points in the Layers panel, and then press Start."))
    return samples[0]


def is_temporary(layer: QgsVectorLayer) -> bool:
    """Whether the layer, with its labels, would be gone once QGIS closes."""
    return layer.providerType() == "memory" or Path(layer.source()).is_relative_to(QgsProcessingUtils.tempFolder())


def make_permanent(layer: QgsVectorLayer, path: Path, project: QgsProject) -> None:
    """Saves a temporary layer with its style as a GeoPackage, which the layer then shows."""
    if layer.isEditable() or layer.subsetString():
        raise LandsightError(tr("Stop editing {name}, remove any filter from it, and press Start.", name=layer.name()))

    def copy_style(target: QgsVectorLayer) -> None:
        style = QgsMapLayerStyle()
        style.readFromLayer(layer)
        style.writeToLayer(target)

    table = Table(list(layer.fields()), layer.getFeatures(), layer.wkbType(), layer.crs(), copy_style)
    in_use = [other.source().partition("|")[0] for other in project.mapLayers().values()]
    file_format = format_of(path.name)
    if file_format is None or file_format.driver != "GPKG":
        raise LandsightError(tr("Press Start, and give a file name that ends in .gpkg."))
    with Outputs(in_use) as outputs:
        write_vector_file(table, outputs.draft(path, named=True), file_format, project.transformContext(), SILENT)
    layer.setDataSource(str(path), layer.name(), "ogr")


def offered_classes(layer: QgsVectorLayer) -> Legend:
    """The classes in the layer's style. Without a style, they are the values that its points have."""
    styles = {name.lower(): style for name, style in field_styles(as_qml(layer)).items()}
    categories = styles[LABEL].categories if LABEL in styles else {}
    named = {value: Entry(value, c.name, c.colour) for value, c in categories.items() if isinstance(value, int)}
    if named:
        return complete(named, named)
    values = [value for name in (LABEL, STRATUM) for value in layer.uniqueValues(layer.fields().lookupField(name))]
    strata = layer.uniqueValues(layer.fields().lookupField(STRATUM))
    if strata == {0}:  # The one stratum of a simple sample is no class.
        raise LandsightError(tr("{name} has lost its style, which lists the classes. Load it.", name=layer.name()))
    return complete(value for value in values if isinstance(value, int))


def answer_layers(sample: QgsVectorLayer, classes: Legend, project: QgsProject) -> list[QgsMapLayer]:
    """The layers that could tell the labeller a class: class rasters, and vector layers coloured by category."""
    found = []
    for layer in project.mapLayers().values():
        if isinstance(layer, QgsVectorLayer) and layer is not sample and layer.renderer():
            if layer.renderer().type() == "categorizedSymbol":
                found.append(layer)
        elif isinstance(layer, QgsRasterLayer) and _is_class_raster(layer, sample, classes, project):
            found.append(layer)
    return found


def _is_class_raster(layer: QgsRasterLayer, sample: QgsVectorLayer, classes: Legend, project: QgsProject) -> bool:
    if layer.providerType() != "gdal" or not layer.isValid() or layer.bandCount() != 1:
        return False
    if layer.renderer() and layer.renderer().type() in ("paletted", "singlebandpseudocolor"):
        return True
    # A grey layer may be a panchromatic image.
    transform = QgsCoordinateTransform(sample.crs(), layer.crs(), project)
    try:
        readings = [layer.dataProvider().sample(transform.transform(place), 1) for place in _first_places(sample)]
    except QgsCsException:
        return False
    values = {value for value, is_read in readings if is_read}
    return bool(values) and values <= classes.keys()


def _first_places(sample: QgsVectorLayer) -> list[QgsPointXY]:
    features = sample.getFeatures(QgsFeatureRequest().setLimit(_PROBES))
    return [feature.geometry().centroid().asPoint() for feature in features if feature.hasGeometry()]


def stored_pixel(sample: QgsVectorLayer) -> QgsRectangle | None:
    """The box of the first point's pixel, if the layer stores it and has not been reprojected since."""
    if sample.fields().lookupField(PIXEL) < 0:
        return None
    for feature in sample.getFeatures(QgsFeatureRequest().setLimit(1)):
        outline = QgsGeometry.fromWkt(str(feature[PIXEL]))
        if not outline.isNull() and outline.contains(feature.geometry()):
            return outline.boundingBox()
    return None


def pixel_of_map(sample: QgsVectorLayer, layers: list[QgsMapLayer]) -> QgsRectangle | None:
    """The first point's pixel in the raster on whose pixel centres the points lie. Format 1 does not store it."""
    places = _first_places(sample)
    for layer in layers:
        if places and isinstance(layer, QgsRasterLayer) and layer.crs() == sample.crs():
            width, height = layer.rasterUnitsPerPixelX(), layer.rasterUnitsPerPixelY()
            columns = [(place.x() - layer.extent().xMinimum()) / width for place in places]
            rows = [(place.y() - layer.extent().yMinimum()) / height for place in places]
            if all(abs(position % 1 - 0.5) < _CENTRE_TOLERANCE for position in columns + rows):
                return QgsRectangle.fromCenterAndSize(places[0], width, height)
    return None
