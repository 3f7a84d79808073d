"""Where a run's outputs go.

A file is written as a draft, which takes the file's name only when the whole run has succeeded. A sink (a memory
layer, a database table, or a layer that is appended to) cannot be drafted, so it is written last.
"""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsField,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameterDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsProviderRegistry,
    QgsRasterFileWriter,
)

from ...core.disk import require_room
from ...core.errors import LandsightError, WriteError, cause_of
from ...core.language import is_translated, tr
from ...core.outputs import Outputs
from ...core.progress import Progress
from ...core.rasters.conversion import copy_to_geotiff, wrap_in_vrt
from ...core.rasters.write_errors import noted_failures
from .layer_features import LayerFeatures
from .parameter_types import RASTER_FORMATS, RasterOutput
from .style_files import write_raster_style
from .styles import Style, StyleOnLoading, translate_class_names
from .tables import Table, as_qgis_fields
from .vector_formats import WITHOUT_OWN_FIELDS, VectorFormat, extension_of, format_of
from .vector_writer import own_column_options, write_vector_file

# memory:, ogr:dbname=..., postgres://...; two letters at least, so that C:\ is a file.
_NOT_A_FILE = re.compile(r"[A-Za-z]\w+:")
_TABLE_IN_A_FILE = re.compile(r"ogr:dbname='(?P<path>.*)' table=\"(?P<table>.*?)\"")
# The formats in which a table can be written without touching the others.
_DATABASES = ("gpkg", "sqlite", "db", "gdb", "xlsx", "ods")
_ROOM_FOR_A_TABLE = 2**18  # bytes, for a GeoPackage's own tables
_ROOM_PER_BYTE = 3  # for the features, their spatial index and SQLite's journal


class Destinations:
    """The outputs of one run, by the names of their parameters.

    It claims every output at the start, so that a bad path fails before the work rather than after it. `results`
    holds what Processing returns for each: the final path, or a layer's id.
    """

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[Any, Any],
        context: QgsProcessingContext,
        outputs: Outputs,
        progress: Progress,
        inputs: Sequence[LayerFeatures],
    ) -> None:
        self._algorithm = algorithm
        self._parameters = dict(parameters)
        self._context = context
        self._outputs = outputs
        self._progress = progress
        self.results: dict[str, Any] = {}
        self._drafts: dict[str, Path] = {}
        # For a raster that is asked for in the other format than the algorithm writes: the draft of that format.
        self._conversions: dict[str, Path] = {}
        self._sinks: dict[str, Table | None] = {}  # None until the algorithm gives the table
        self._temporary: set[str] = set()
        for definition in algorithm.destinationParameterDefinitions():
            self._claim(definition, outputs, inputs)

    def wanted(self, name: str) -> bool:
        """Whether this output is to be written."""
        return name in self._drafts or name in self._sinks

    def optional_draft(self, name: str) -> Path | None:
        """The path at which to write a file output, or None if it is not wanted."""
        return self._drafts.get(name)

    def draft(self, name: str) -> Path:
        """The path at which to write a file output that the algorithm cannot do without."""
        if name not in self._drafts:
            raise LandsightError(tr("{name} is empty. Give a file name, or choose a temporary output.", name=name))
        return self._drafts[name]

    def withdraw(self, name: str) -> None:
        """Gives up a file output that turns out to have no content. An earlier file of that name stays as it is."""
        if name not in self._drafts:
            return
        self._conversions.pop(name, None)
        self._outputs.withdraw(self._drafts.pop(name))
        self._temporary.discard(name)
        to_load = self._context.layersToLoadOnCompletion()
        if to_load.pop(self.results[name], None) is not None:
            self._context.setLayersToLoadOnCompletion(to_load)
        self.results[name] = None

    def run_name(self, name: str) -> str:
        """What tells one resumable run from another with the same inputs: the output's path.

        It is "" for a temporary file, which has a new name each time.
        """
        return "" if name in self._temporary else os.path.abspath(self.results[name])

    def style(self, name: str, style: Style) -> None:
        """Gives a raster output a style, if it is wanted: in a file beside it, and when QGIS loads it."""
        if name in self._drafts:
            write_raster_style(style, self._conversions.get(name, self._drafts[name]))
            self._style_on_loading(name, style)

    def write(self, name: str, table: Table) -> None:
        """Writes a vector output if it is wanted: a file now, and a sink in `finish`."""
        if name in self._sinks:
            self._sinks[name] = table
        elif name in self._drafts:
            draft = self._drafts[name]
            write_vector_file(
                table, draft, _vector_format(name, draft), self._context.transformContext(), self._progress
            )
            if table.style:
                self._style_on_loading(name, table.style)

    def finish(self) -> None:
        """Converts rasters and writes the sinks, unless the run has been cancelled."""
        self._progress.check()
        for name, wanted in self._conversions.items():
            written = self._drafts[name]
            if written.suffix == ".vrt":
                copy_to_geotiff(written, wanted, self._progress)
                written.unlink()
            else:
                wrap_in_vrt(written, wanted)
        for name, table in self._sinks.items():
            if table is not None:
                self._write_sink(name, table)
        if is_translated():
            self._translate_legends()

    def _translate_legends(self) -> None:
        """Class rasters have no style of ours: QGIS makes their legend from the English names in the file."""
        for name in self._drafts:
            details = self._loading_details(name)
            if details is not None and details.postProcessor() is None:
                self._style_on_loading(name, translate_class_names)

    def name_layers(self, source: str) -> None:
        """Adds the name of the input to those of temporary results, which would be alike for every run."""
        if self._context.expressionContext().hasVariable("model_name"):
            return  # A model names its results itself.
        source = re.sub(r" \(.*\)$", "", source)  # Otherwise names would grow with each step.
        for name in self._temporary:
            title = self._algorithm.parameterDefinition(name).description()
            details = self._loading_details(name)
            if details is not None and details.name == title:
                details.name = f"{title} ({source})"

    def _loading_details(self, name: str) -> QgsProcessingContext.LayerDetails | None:
        """How QGIS will load an output, or None if it will not."""
        if name in self.results and self._context.willLoadLayerOnCompletion(self.results[name]):
            return self._context.layerToLoadOnCompletionDetails(self.results[name])
        return None

    def _style_on_loading(self, name: str, style: Style) -> None:
        """Processing loads results without their stored style."""
        if (details := self._loading_details(name)) is not None:
            details.setPostProcessor(StyleOnLoading(style))

    def _claim(
        self, definition: QgsProcessingParameterDefinition, outputs: Outputs, inputs: Sequence[LayerFeatures]
    ) -> None:
        """Notes one output as a file or as a sink, unless it is not wanted."""
        name = definition.name()
        if name not in self._parameters and definition.createByDefault():
            self._parameters[name] = QgsProcessing.TEMPORARY_OUTPUT
        value = self._parameters.get(name)
        destination = _as_text(value, self._context)
        if not destination:
            return

        is_unnamed = destination == QgsProcessing.TEMPORARY_OUTPUT
        if is_unnamed or destination.startswith(QgsProcessingUtils.tempFolder(self._context)):
            self._temporary.add(name)

        appends = isinstance(value, QgsProcessingOutputLayerDefinition) and value.useRemapping()
        if definition.type() == "sink" and not (is_unnamed or appends):
            destination = _as_file(destination)
        if definition.type() == "sink" and (is_unnamed or appends or _NOT_A_FILE.match(destination)):
            _refuse_input_table(self._table_of(destination, appends), inputs, outputs)
            self._sinks[name] = None
            return
        if not is_unnamed:
            self._parameters[name] = _with_destination(value, _with_extension(destination, definition))
        self._claim_file(definition, outputs)

    def _table_of(self, destination: str, appends: bool) -> tuple[str, str]:
        """The file that a sink writes into and its table there. Each is "" if it has none."""
        if match := _TABLE_IN_A_FILE.match(destination):
            return match["path"], match["table"]
        if not appends:
            return "", ""
        layer = QgsProcessingUtils.mapLayerFromString(destination, self._context, allowLoadingNewLayers=False)
        uri = QgsProviderRegistry.instance().decodeUri("ogr", layer.source() if layer else destination)
        return uri.get("path") or "", uri.get("layerName") or ""

    def _claim_file(self, definition: QgsProcessingParameterDefinition, outputs: Outputs) -> None:
        name = definition.name()
        if definition.type() == "fileDestination":
            target = self._algorithm.parameterAsFileOutput(self._parameters, name, self._context)
        else:
            target = self._algorithm.parameterAsOutputLayer(self._parameters, name, self._context)
        self.results[name] = target
        if isinstance(definition, RasterOutput):
            self._claim_raster(name, Path(target), definition.defaultFileExtension(), outputs)
        else:
            self._drafts[name] = outputs.draft(target, named=definition.type() == "sink")
        if definition.type() == "sink":
            _vector_format(name, self._drafts[name])  # This refuses an unfit format before the work.

    def _claim_raster(self, name: str, target: Path, written_as: str, outputs: Outputs) -> None:
        """Claims a raster that the algorithm writes with the extension `written_as`, whichever is asked for."""
        wanted = RASTER_FORMATS.get(extension_of(target.name))
        if wanted == RASTER_FORMATS[written_as]:
            self._drafts[name] = outputs.draft(target)
            return
        if wanted is None:
            outputs.refuse_input(target, target)
            raise LandsightError(
                tr(
                    "{name} is written as .{written_as}, so it cannot be {target}. Rename it.",
                    name=name,
                    written_as=written_as,
                    target=target.name,
                )
            )
        # A VRT holds no pixels, so the GeoTIFF stays beside it.
        kept = [f"{target.name}.tif", f"{target.name}.tif.aux.xml"] if wanted == "VRT" else []
        draft = self._conversions[name] = outputs.draft(target, named=True, extra_parts=kept)
        self._drafts[name] = draft.with_name(f"{draft.name}.{written_as}")

    def _write_sink(self, name: str, table: Table) -> None:
        chunks: Iterable[list[QgsFeature]] = table.chunks(self._progress)
        destination = _as_text(self._parameters[name], self._context)
        path, _ = self._table_of(destination, appends=False)
        in_memory = destination == QgsProcessing.TEMPORARY_OUTPUT or destination.startswith("memory:")
        if name not in self._temporary:
            # A lasting table is gathered first and written in one go, so that cancelling cannot leave half of it.
            features = list(chain.from_iterable(chunks))
            chunks = [features]
            if path:
                _require_room_for(features, Path(path))
        file_format = format_of(path)
        options = own_column_options(file_format.driver, table.fields) if file_format else {}
        sink, layer_id = self._algorithm.parameterAsSink(
            self._parameters,
            name,
            self._context,
            as_qgis_fields(_without_aliases(table.fields) if in_memory else table.fields),
            table.wkb_type,
            table.crs,
            createOptions={"layerOptions": [f"{key}={value}" for key, value in options.items()]} if options else {},
        )
        for chunk in chunks:
            if not sink.addFeatures(chunk):
                raise LandsightError(tr("Cannot write {name}: {reason}", name=name, reason=sink.lastError()))
        if not sink.flushBuffer():
            raise LandsightError(tr("Cannot write {name}: {reason}", name=name, reason=sink.lastError()))
        with noted_failures() as failures:
            del sink  # This commits and closes it.
        for failure in failures:
            if "disk" in failure:  # QGIS causes harmless ones too, as by indexing a table without geometries.
                raise LandsightError(tr("Cannot write {name}: {reason}", name=name, reason=failure))
        self.results[name] = layer_id
        if table.style:
            self._style_on_loading(name, table.style)
        if layer := self._context.temporaryLayerStore().mapLayer(layer_id):
            for field in table.fields:
                if field.alias():
                    layer.setFieldAlias(layer.fields().indexOf(field.name()), field.alias())
            if table.style:
                table.style(layer)


def _as_text(value: Any, context: QgsProcessingContext) -> str:
    """The path or URI in an output parameter's value, or "" if there is none."""
    if isinstance(value, QgsProcessingOutputLayerDefinition):
        value = value.sink
    if isinstance(value, QgsProperty):
        value, _ = value.valueAsString(context.expressionContext())
    return str(value) if value else ""


def _without_aliases(fields: list[QgsField]) -> list[QgsField]:
    """Copies of the fields for a memory layer, about whose every alias QGIS would warn twice."""
    copies = [QgsField(field) for field in fields]
    for field in copies:
        field.setAlias("")
        field.setComment("")
    return copies


def _as_file(destination: str) -> str:
    """The plain path of a sink that replaces a whole file, even if it begins with ogr:. Others stay as they are."""
    match = _TABLE_IN_A_FILE.match(destination)
    if match and extension_of(match["path"]) in _DATABASES:
        return destination
    return match["path"] if match else destination.removeprefix("ogr:")


def _with_extension(path: str, definition: QgsProcessingParameterDefinition) -> str:
    """Adds the usual extension to a name that has none. The end of map_v1.2 is none."""
    if path.endswith(("/", os.sep)) or os.path.isdir(path):
        return path
    name = Path(path).name
    extension = extension_of(name)
    if extension in ("tif", "gpkg"):
        return path  # Asking QGIS about an extension loads every GDAL driver, which is slow.
    if definition.type() == "fileDestination":
        has_one = bool(extension) and not extension.isdigit()
    else:
        is_vector = format_of(name) is not None or extension in WITHOUT_OWN_FIELDS
        has_one = bool(extension) and (is_vector or bool(QgsRasterFileWriter.driverForExtension(extension)))
    return path if has_one else f"{path.rstrip('.')}.{definition.defaultFileExtension()}"


def _with_destination(value: Any, destination: str) -> Any:
    """An output parameter's value with another path, and still loaded afterwards if it was to be."""
    if not isinstance(value, QgsProcessingOutputLayerDefinition):
        return destination
    changed = QgsProcessingOutputLayerDefinition(value)
    changed.sink = QgsProperty.fromValue(destination)
    return changed


def _vector_format(name: str, path: Path) -> VectorFormat:
    """The format in which the output `name` is written at this path."""
    file_format = format_of(path.name)
    if file_format is None:
        raise LandsightError(
            tr(
                "{name} cannot be {path}, because that format cannot hold its fields. Use .gpkg, .shp or .csv.",
                name=name,
                path=path.name,
            )
        )
    return file_format


def _refuse_input_table(place: tuple[str, str], inputs: Sequence[LayerFeatures], outputs: Outputs) -> None:
    """Raises an error if a sink's file and table are an input. Another table of an input's GeoPackage is allowed."""
    path, table = place
    if not path or not os.path.exists(path):
        return
    if extension_of(path) not in _DATABASES:
        outputs.refuse_input(Path(path).absolute(), Path(path).absolute())
    table = table or _first_table(path)
    if table.lower() in _raster_tables(path):
        raise LandsightError(
            tr("The output table {table} is a raster in {path}. Give the output another name.", table=table, path=path)
        )
    for layer in inputs:
        same_file = any(os.path.exists(file) and os.path.samefile(file, path) for file in layer.files)
        if same_file and table.lower() == (layer.table or _first_table(path)).lower():
            raise LandsightError(
                tr("The output table {table} is also an input. Give the output another name.", table=table)
            )


def _require_room_for(features: Sequence[QgsFeature], database: Path) -> None:
    """Raises an error if the disk may not hold a new table. QGIS deletes the old table before it writes the new."""
    size = _ROOM_FOR_A_TABLE + _ROOM_PER_BYTE * sum(feature.approximateMemoryUsage() for feature in features)
    try:
        require_room(database.with_name(f".{secrets.token_hex(4)}.partial"), size)
    except OSError as error:
        raise WriteError(database, cause_of(error)) from None


def _raster_tables(path: str) -> list[str]:
    """The names of the rasters in a GeoPackage, in small letters."""
    return [
        table.name().lower() for table in QgsProviderRegistry.instance().providerMetadata("gdal").querySublayers(path)
    ]


def _first_table(path: str) -> str:
    """The table that QGIS opens when a layer's source names none."""
    tables = QgsProviderRegistry.instance().querySublayers(path)
    return tables[0].name() if tables else ""
