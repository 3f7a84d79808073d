"""Where a run's outputs go.

A file is written as a draft, which takes the file's name only when the whole run has succeeded. A sink (a memory
layer, a database table, or a layer that is appended to) cannot be drafted, so it is written last.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameterDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsProviderRegistry,
)

from ...core.errors import LandsightError
from ...core.outputs import Outputs
from ...core.progress import Progress
from .layer_features import LayerFeatures
from .parameter_types import RasterOutput
from .styles import Style, StyleOnLoading
from .tables import Table, as_qgis_fields
from .vector_writer import write_vector_file

# memory:, ogr:dbname=..., postgres://...; two letters at least, so that C:\ is a file.
_NOT_A_FILE = re.compile(r"[A-Za-z]\w+:")
_TABLE_IN_A_FILE = re.compile(r"ogr:dbname='(?P<path>.*)' table=\"(?P<table>.*?)\"")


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
        self._progress = progress
        self.results: dict[str, Any] = {}
        self._drafts: dict[str, Path] = {}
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
            raise LandsightError(f"{name} is empty. Give a file name, or choose a temporary output.")
        return self._drafts[name]

    def run_name(self, name: str) -> str:
        """What tells one resumable run from another with the same inputs: the output's path.

        It is "" for a temporary file, which has a new name each time.
        """
        return "" if name in self._temporary else os.path.abspath(self.results[name])

    def style(self, name: str, style: Style) -> None:
        """Styles an output when QGIS loads it, because Processing loads results without their stored style."""
        if name in self.results and self._context.willLoadLayerOnCompletion(self.results[name]):
            self._context.layerToLoadOnCompletionDetails(self.results[name]).setPostProcessor(StyleOnLoading(style))

    def write(self, name: str, table: Table) -> None:
        """Writes a vector output if it is wanted: a file now, and a sink in `finish`."""
        if name in self._sinks:
            self._sinks[name] = table
        elif name in self._drafts:
            layer_name = Path(self.results[name]).stem
            write_vector_file(table, self._drafts[name], layer_name, self._context.transformContext(), self._progress)
            if table.style:
                self.style(name, table.style)

    def finish(self) -> None:
        """Writes the sinks, unless the run has been cancelled."""
        self._progress.check()
        for name, table in self._sinks.items():
            if table is not None:
                self._write_sink(name, table)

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
        if definition.type() == "sink" and (is_unnamed or appends or _NOT_A_FILE.match(destination)):
            _refuse_input_table(destination, inputs)
            self._sinks[name] = None
        else:
            self._claim_file(definition, outputs)

    def _claim_file(self, definition: QgsProcessingParameterDefinition, outputs: Outputs) -> None:
        name = definition.name()
        if definition.type() == "fileDestination":
            target = self._algorithm.parameterAsFileOutput(self._parameters, name, self._context)
        else:
            target = self._algorithm.parameterAsOutputLayer(self._parameters, name, self._context)
        self.results[name] = target
        self._drafts[name] = outputs.draft(target)
        extension = Path(target).suffix.lower().removeprefix(".")
        if isinstance(definition, RasterOutput) and extension not in definition.extensions:
            raise LandsightError(
                f"{name} is written as .{definition.extensions[0]}, so it cannot be {Path(target).name}. Rename it."
            )

    def _write_sink(self, name: str, table: Table) -> None:
        chunks: Iterable[list[QgsFeature]] = table.chunks(self._progress)
        if name not in self._temporary:
            # A lasting table is gathered first and written in one go, so that cancelling cannot leave half of it.
            chunks = [list(chain.from_iterable(chunks))]
        sink, layer_id = self._algorithm.parameterAsSink(
            self._parameters, name, self._context, as_qgis_fields(table.fields), table.wkb_type, table.crs
        )
        for chunk in chunks:
            if not sink.addFeatures(chunk):
                raise LandsightError(f"Cannot write {name}: {sink.lastError()}")
        del sink  # This closes it.
        self.results[name] = layer_id
        if table.style:
            self.style(name, table.style)
            if layer := self._context.temporaryLayerStore().mapLayer(layer_id):
                table.style(layer)


def _as_text(value: Any, context: QgsProcessingContext) -> str:
    """The path or URI in an output parameter's value, or "" if there is none."""
    if isinstance(value, QgsProcessingOutputLayerDefinition):
        value = value.sink
    if isinstance(value, QgsProperty):
        value, _ = value.valueAsString(context.expressionContext())
    return str(value) if value else ""


def _refuse_input_table(destination: str, inputs: Sequence[LayerFeatures]) -> None:
    """Raises an error if the destination is a table, such as one in a GeoPackage, that is also an input."""
    match = _TABLE_IN_A_FILE.match(destination)
    if not match or not os.path.exists(match["path"]):
        return
    path, table = match["path"], match["table"]
    for layer in inputs:
        same_file = any(os.path.exists(file) and os.path.samefile(file, path) for file in layer.files)
        if same_file and table.lower() == (layer.table or _first_table(path)).lower():
            raise LandsightError(f"The output table {table} is also an input. Give the output another name.")


def _first_table(path: str) -> str:
    """The table that QGIS opens when a layer's source names none."""
    tables = QgsProviderRegistry.instance().querySublayers(path)
    return tables[0].name() if tables else ""
