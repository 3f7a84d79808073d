"""Where a run's outputs go. Files are drafted first; layers are styled, in the file and when QGIS loads them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsField,
    QgsFields,
    QgsMapLayer,
    QgsMemoryProviderUtils,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsProviderRegistry,
    QgsVectorFileWriter,
)
from qgis.PyQt.QtXml import QDomDocument

from ...core.errors import LandsightError
from ...core.geo.features import BATCH
from ...core.labels.tables import spreadsheet_text
from ...core.outputs import Outputs
from ...core.progress import Progress
from .form import RasterOutput
from .layers import LayerFeatures

Style = Callable[[Any], None]
# memory:, ogr:dbname=..., postgres://...; two letters at least, so that C:\ is a file.
_NOT_A_FILE = re.compile(r"[A-Za-z]\w+:")


@dataclass(frozen=True)
class Table:
    """A vector output. `features` is read once."""

    fields: list[QgsField]
    features: Iterable[QgsFeature]
    wkb_type: Qgis.WkbType = Qgis.WkbType.NoGeometry
    crs: QgsCoordinateReferenceSystem | None = None
    style: Style | None = None


class _Styler(QgsProcessingLayerPostProcessorInterface):
    # QGIS owns a post-processor, but does not keep its Python side alive.
    waiting: ClassVar[set[_Styler]] = set()

    def __init__(self, style: Style) -> None:
        super().__init__()
        self._style = style
        self.waiting.add(self)

    def postProcessLayer(
        self, layer: QgsMapLayer | None, context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> None:
        if layer is not None:
            self._style(layer)
        self.waiting.discard(self)


class Destinations:
    """Claims every output at the start, so that a bad path fails before the work rather than after it."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[Any, Any],
        context: QgsProcessingContext,
        outputs: Outputs,
        progress: Progress,
        inputs: Sequence[LayerFeatures],
    ) -> None:
        self._algorithm, self._parameters, self._context, self._progress = (
            algorithm,
            dict(parameters),
            context,
            progress,
        )
        self.results: dict[str, Any] = {}
        self._drafts: dict[str, Path] = {}
        self._temporary: set[str] = set()
        self._unstaged: dict[str, Table | None] = {}
        for definition in algorithm.destinationParameterDefinitions():
            name = definition.name()
            if name not in parameters and definition.createByDefault():
                self._parameters[name] = QgsProcessing.TEMPORARY_OUTPUT
            value = self._parameters.get(name)
            appends = isinstance(value, QgsProcessingOutputLayerDefinition) and value.useRemapping()
            value = value.sink if isinstance(value, QgsProcessingOutputLayerDefinition) else value
            text = value.valueAsString(context.expressionContext())[0] if isinstance(value, QgsProperty) else value
            if not text:
                continue
            text = str(text)
            if text == QgsProcessing.TEMPORARY_OUTPUT or text.startswith(QgsProcessingUtils.tempFolder(context)):
                self._temporary.add(name)
            if definition.type() == "sink" and (
                text == QgsProcessing.TEMPORARY_OUTPUT or _NOT_A_FILE.match(text) or appends
            ):
                _refuse_input_table(text, inputs)
                self._unstaged[name] = None
                continue
            resolve = (
                algorithm.parameterAsFileOutput
                if definition.type() == "fileDestination"
                else algorithm.parameterAsOutputLayer
            )
            target = self.results[name] = resolve(self._parameters, name, context)
            self._drafts[name] = outputs.draft(target)
            if isinstance(definition, RasterOutput) and Path(target).suffix.lower()[1:] not in definition.extensions:
                raise LandsightError(
                    f"{name} is written as .{definition.extensions[0]}, so it cannot be {Path(target).name}. Rename it."
                )

    def wanted(self, name: str) -> bool:
        return name in self._drafts or name in self._unstaged

    def optional_draft(self, name: str) -> Path | None:
        return self._drafts.get(name)

    def draft(self, name: str) -> Path:
        if name not in self._drafts:
            raise LandsightError(f"{name} is empty. Give a file name, or choose a temporary output.")
        return self._drafts[name]

    def run_name(self, name: str) -> str:
        """What tells one resumable run from another with the same inputs. A temporary file has a new name each time."""
        return "" if name in self._temporary else os.path.abspath(self.results[name])

    def style(self, name: str, style: Style) -> None:
        """Processing loads results without their stored style."""
        if name in self.results and self._context.willLoadLayerOnCompletion(self.results[name]):
            self._context.layerToLoadOnCompletionDetails(self.results[name]).setPostProcessor(_Styler(style))

    def write(self, name: str, table: Table) -> None:
        if name in self._unstaged:
            self._unstaged[name] = table
        elif name in self._drafts:
            self._write_file(self._drafts[name], Path(self.results[name]).stem, table)
            if table.style:
                self.style(name, table.style)

    def finish(self) -> None:
        """Memory layers and database tables cannot be drafted, so they come last, and a table is written in one go."""
        self._progress.check()
        for name, table in self._unstaged.items():
            if table is None:
                continue
            crs = table.crs or QgsCoordinateReferenceSystem()
            features = (
                [feature for chunk in self._chunks(table.features) for feature in chunk]
                if name not in self._temporary
                else None
            )
            sink, identifier = self._algorithm.parameterAsSink(
                self._parameters, name, self._context, _as_fields(table.fields), table.wkb_type, crs
            )
            for chunk in self._chunks(table.features) if features is None else [features]:
                if not sink.addFeatures(chunk):
                    raise LandsightError(f"Cannot write {name}: {sink.lastError()}")
            del sink
            self.results[name] = identifier
            if table.style:
                self.style(name, table.style)
                if layer := self._context.temporaryLayerStore().mapLayer(identifier):
                    table.style(layer)

    def _chunks(self, features: Iterable[QgsFeature]) -> Iterator[list[QgsFeature]]:
        waiting = iter(features)
        while chunk := list(islice(waiting, BATCH)):
            self._progress.check()
            yield chunk

    def _write_file(self, draft: Path, layer_name: str, table: Table) -> None:
        from ...core.rasters.vectors import VectorFile, store_style

        options = QgsVectorFileWriter.SaveVectorOptions()
        is_dbf = draft.suffix.lower() == ".dbf"  # which QGIS would take for a shapefile, and rename
        options.driverName = "DBF file" if is_dbf else QgsVectorFileWriter.driverForExtension(draft.suffix)
        if not options.driverName:
            raise LandsightError(f"No vector format ends in '{draft.suffix}'. Use .gpkg, .shp or .csv.")
        options.layerName, options.fileEncoding = layer_name, "UTF-8"
        options.datasourceOptions = QgsVectorFileWriter.defaultDatasetOptions(options.driverName)
        options.layerOptions = QgsVectorFileWriter.defaultLayerOptions(options.driverName)
        is_csv, fields = options.driverName == "CSV", [QgsField(field) for field in table.fields]
        for field in fields if is_csv else ():
            field.setName(spreadsheet_text(field.name()))
        crs = table.crs or QgsCoordinateReferenceSystem()
        writer = QgsVectorFileWriter.create(
            str(draft), _as_fields(fields), table.wkb_type, crs, self._context.transformContext(), options
        )
        count = 0
        try:
            for chunk in self._chunks(table.features) if not writer.hasError() else ():
                for feature in chunk if is_csv else ():
                    feature.setAttributes(
                        [spreadsheet_text(v) if isinstance(v, str) else v for v in feature.attributes()]
                    )
                count += len(chunk)
                if not writer.addFeatures(chunk):
                    break
            problem = writer.errorMessage() if writer.hasError() else ""
        finally:
            del writer
        # The writer commits as it is destroyed, and reports no failure then.
        if problem or (count and VectorFile(draft).count < count):
            raise LandsightError(
                f"Cannot write {layer_name}{draft.suffix}: {problem or 'it is incomplete'}. Is the disk full?"
            )
        if table.style and table.wkb_type != Qgis.WkbType.NoGeometry:
            # Styled on a stand-in: QGIS would leave the file itself in SQLite's WAL mode.
            stand_in = QgsMemoryProviderUtils.createMemoryLayer(layer_name, _as_fields(fields), table.wkb_type, crs)
            table.style(stand_in)
            document, categories = QDomDocument(), QgsMapLayer.StyleCategory
            stand_in.exportNamedStyle(document, categories=categories.Symbology | categories.Fields | categories.Forms)
            if options.driverName == "GPKG":
                store_style(draft, document.toString())
            else:
                draft.with_suffix(".qml").write_text(document.toString(), encoding="utf-8")


def _as_fields(fields: list[QgsField]) -> QgsFields:
    result = QgsFields()
    for field in fields:
        result.append(field)
    return result


def _refuse_input_table(destination: str, inputs: Sequence[LayerFeatures]) -> None:
    named = re.match(r"ogr:dbname='(.*)' table=\"(.*?)\"", destination)
    if not named or not os.path.exists(named[1]):
        return
    for layer in inputs:
        same_file = any(os.path.exists(file) and os.path.samefile(file, named[1]) for file in layer.files)
        if same_file and named[2].lower() == (layer.table or _first_table(named[1])).lower():
            raise LandsightError(f"The output table {named[2]} is also an input. Give the output another name.")


def _first_table(path: str) -> str:
    return next((details.name() for details in QgsProviderRegistry.instance().querySublayers(path)), "")
