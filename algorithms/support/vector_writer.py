"""Writes a table to a vector file, with its style."""

from __future__ import annotations

import errno
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsField,
    QgsFieldConstraints,
    QgsFields,
    QgsMemoryProviderUtils,
    QgsVectorFileWriter,
)

from ...core.disk import require_room_in
from ...core.errors import LandsightError, WriteError
from ...core.labels.tables import spreadsheet_text
from ...core.language import tr
from ...core.progress import Progress
from ...core.rasters.write_errors import feature_count, noted_failures
from ...core.runtime.engine import run_tasks
from .style_files import as_qml, write_style_file
from .styles import Style
from .tables import Table, as_qgis_fields
from .vector_formats import VectorFormat, extension_of

# The columns that a format adds by itself: the layer option that names each, and its usual name.
_OWN_COLUMNS = {
    "GPKG": {"FID": "fid", "GEOMETRY_NAME": "geom"},
    "SQLite": {"GEOMETRY_NAME": "geometry"},  # For its key, see `_declared_fields`.
    "PGDUMP": {"FID": "ogc_fid", "GEOMETRY_NAME": "wkb_geometry"},
    "OpenFileGDB": {"FID": "OBJECTID", "GEOMETRY_NAME": "SHAPE"},
    "Parquet": {"GEOMETRY_NAME": "geometry"},
    "Arrow": {"GEOMETRY_NAME": "geometry"},
}
_LAYER_OPTIONS = {
    # With an index, FlatGeobuf reorders the features and refuses those without a geometry.
    "FlatGeobuf": {"SPATIAL_INDEX": "NO"},
    "SQLite": {"LAUNDER": "NO"},  # keeps the names of the fields as they are
}
_WRITE_ONLY = "PGDUMP"  # an SQL script, which GDAL cannot read back
# These are written in another thread, while this one makes the next features. Some other formats transform
# coordinates, and PROJ can crash when a thread that used it ends.
_WRITTEN_IN_A_THREAD = ("GPKG", "ESRI Shapefile")
# What SQLite says. It takes back what it wrote, so afterwards the disk no longer looks full.
_SQLITE_DISK_FULL = "disk is full"


def write_vector_file(
    table: Table,
    path: Path,
    file_format: VectorFormat,
    transforms: QgsCoordinateTransformContext,
    progress: Progress,
) -> None:
    """Writes the table as the only layer of a file, alone in its folder, and checks that every feature arrived."""
    layer_name = path.name[: -len(extension_of(path.name)) - 1]
    written = path.with_name(f"{layer_name}.{file_format.written_as}") if file_format.written_as else path
    options = _save_options(file_format.driver, layer_name, table)
    count = _write_features(table, written, options, transforms, progress)
    # Some of GDAL's drivers ignore a failed write. The disk is then still full.
    _require_room(path)
    if count and file_format.driver != _WRITE_ONLY and feature_count(written) < count:
        raise WriteError(path, tr("some features are missing from it. Use a GeoPackage (.gpkg)"))

    if table.style and table.wkb_type != Qgis.WkbType.NoGeometry:
        _save_style(table, table.style, written, file_format.driver)
    if file_format.is_zipped:
        _zip_folder(path)
    elif written != path:
        written.rename(path)


def own_column_options(driver: str, fields: Sequence[QgsField]) -> dict[str, str]:
    """The layer options that keep the format's own columns, such as a GeoPackage's fid, apart from these fields.

    A field of that name may hold text or repeated numbers. It serves as the key only if it was its source's key.
    """
    by_name = {field.name().lower(): field for field in fields}
    options = {}
    for option, usual in _OWN_COLUMNS.get(driver, {}).items():
        field = by_name.get(usual.lower())
        if field is not None and not (option == "FID" and driver == "GPKG" and _is_key(field)):
            names = (f"{usual}_{number}" for number in range(1, len(fields) + 1))
            options[option] = next(name for name in names if name.lower() not in by_name)
    return options


def _is_key(field: QgsField) -> bool:
    """Whether the field comes from a database that keeps its whole numbers unique."""
    origin = field.constraints().constraintOrigin(QgsFieldConstraints.Constraint.ConstraintUnique)
    is_unique = origin == QgsFieldConstraints.ConstraintOrigin.ConstraintOriginProvider
    return is_unique and "int" in field.typeName().lower()


def _save_options(driver: str, layer_name: str, table: Table) -> QgsVectorFileWriter.SaveVectorOptions:
    """The format's default options, with text in UTF-8 and the changes that let it hold any table."""
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = driver
    options.layerName = layer_name
    options.fileEncoding = "UTF-8"
    options.datasourceOptions = QgsVectorFileWriter.defaultDatasetOptions(driver)
    options.layerOptions = _changed(
        QgsVectorFileWriter.defaultLayerOptions(driver),
        _LAYER_OPTIONS.get(driver, {}) | own_column_options(driver, table.fields),
    )
    return options


def _changed(options: list[str], changes: dict[str, str]) -> list[str]:
    """GDAL's options, each as KEY=value, with some values changed or added."""
    kept = [option for option in options if option.partition("=")[0] not in changes]
    return kept + [f"{key}={value}" for key, value in changes.items()]


def _write_features(
    table: Table,
    path: Path,
    options: QgsVectorFileWriter.SaveVectorOptions,
    transforms: QgsCoordinateTransformContext,
    progress: Progress,
) -> int:
    """Writes and closes the file, and returns the number of features."""
    fields = _declared_fields(table.fields, options.driverName)
    wkb_type = _declared_type(table.wkb_type, options.driverName)

    writer = QgsVectorFileWriter.create(str(path), fields, wkb_type, table.crs, transforms, options)

    def add(chunk: list[QgsFeature]) -> bool:
        # Unlike `writer.addFeatures`, this function cannot keep the file open from an error's traceback.
        return bool(writer.addFeatures(chunk))  # noqa: F821

    count = 0
    try:
        if not writer.hasError():
            count = _add_all(add, table.chunks(progress), options.driverName)
        if writer.hasError():
            _require_room(path)  # This is asked now, because closing the file may free the space.
            raise _failure(path, writer.errorMessage())
    finally:
        with noted_failures() as failures:
            del writer  # This commits, builds the spatial index and closes the file. Only GDAL hears of a failure.
    if failures:
        raise _failure(path, failures[0])
    return count


def _add_all(add: Callable[[list[QgsFeature]], bool], chunks: Iterator[list[QgsFeature]], driver: str) -> int:
    """Adds the chunks until one is refused, and returns the number of their features."""
    if driver == "CSV":
        chunks = map(_with_values_escaped, chunks)
    if driver in _WRITTEN_IN_A_THREAD:
        results = run_tasks(add, chunks, threads=1)
    else:
        results = ((chunk, add(chunk)) for chunk in chunks)
    count = 0
    for chunk, is_added in results:
        count += len(chunk)
        if not is_added:
            break
    return count  # Dropping `results` waits for the thread.


def _declared_type(wkb_type: Qgis.WkbType, driver: str) -> Qgis.WkbType:
    """The geometry type to declare, so that the format takes features without a geometry."""
    is_table = wkb_type == Qgis.WkbType.NoGeometry
    if is_table and driver == "ESRI Shapefile":
        return Qgis.WkbType.Point  # QGIS would otherwise write a .dbf and no .shp.
    if is_table and driver == "SQLite":
        return Qgis.WkbType.Unknown  # GDAL would otherwise hide the table.
    if not is_table and driver.startswith("MapInfo"):
        return Qgis.WkbType.Unknown  # QGIS would otherwise turn a null geometry into an empty one, which is refused.
    return wkb_type


def _failure(path: Path, detail: str) -> Exception:
    """The error to raise when GDAL or QGIS has reported a failure in these words."""
    if _SQLITE_DISK_FULL in detail:
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
    return WriteError(path, detail)


def _require_room(path: Path) -> None:
    try:
        require_room_in(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _declared_fields(fields: list[QgsField], driver: str) -> QgsFields:
    """Copies of the fields, with names that are safe in this format."""
    copies = [QgsField(field) for field in fields]
    for field in copies:
        if driver == "CSV":
            field.setName(spreadsheet_text(field.name()))  # A spreadsheet could run it as a formula.
        elif driver == "SQLite" and field.name().lower() == "ogc_fid":
            field.setName(f"old_{field.name()}")  # QGIS would shift the values of other fields into wrong columns.
    return as_qgis_fields(copies)


def _with_values_escaped(features: list[QgsFeature]) -> list[QgsFeature]:
    """Changes the features' texts in place, so that a spreadsheet will not run them as formulas."""
    for feature in features:
        values = feature.attributes()
        feature.setAttributes([spreadsheet_text(value) if isinstance(value, str) else value for value in values])
    return features


def _save_style(table: Table, style: Style, path: Path, driver: str) -> None:
    """Stores the style inside a GeoPackage, or in a .qml file beside any other format."""
    from ...core.rasters.vectors import store_style

    # A stand-in is styled, because QGIS would leave the file itself in SQLite's WAL mode.
    fields = _declared_fields(table.fields, driver)
    stand_in = QgsMemoryProviderUtils.createMemoryLayer(path.stem, fields, table.wkb_type, table.crs)
    style(stand_in)
    if driver != "GPKG":
        write_style_file(stand_in, path)
        return
    try:
        store_style(path, as_qml(stand_in))
    except LandsightError as error:
        raise _failure(path, str(error)) from None


def _zip_folder(archive: Path) -> None:
    """Moves all the files beside `archive` into it."""
    members = sorted(archive.parent.iterdir())
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for member in members:
            file.write(member, member.name)
            member.unlink()
