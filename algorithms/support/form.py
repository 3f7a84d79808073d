"""Declares an algorithm's parameters and outputs, each with translated help."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from qgis.core import (
    Qgis,
    QgsProcessingAlgorithm,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ...core.language import tr

Source = Qgis.ProcessingSourceType
Flag = Qgis.ProcessingParameterFlag
TABLE_FILES = "Tables (*.csv *.xlsx *.ods *.txt *.tsv *.xls);;All files (*.*)"
ONNX_FILES = "ONNX models (*.onnx)"


class RasterOutput(QgsProcessingParameterRasterDestination):
    """Offers only the format that is really written."""

    extensions = ("tif", "tiff")

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return list(self.extensions)

    def defaultFileExtension(self) -> str:
        return self.extensions[0]


class VirtualRasterOutput(RasterOutput):
    extensions = ("vrt",)  # type: ignore[assignment]


def _accepts(check: Callable[[Any, Any], bool], value: Any, context: Any) -> bool:
    """A file passes unseen. QGIS's own check loads it, which reads all of a mosaic and saves statistics in it."""
    others = [item for item in flattened(value) if not (isinstance(item, str) and os.path.exists(item))]
    return check(value, context) if others == flattened(value) else not others or check(others, context)


class RasterInput(QgsProcessingParameterRasterLayer):
    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return _accepts(super().checkValueIsAcceptable, value, context)


class LayerInput(QgsProcessingParameterMapLayer):
    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return _accepts(super().checkValueIsAcceptable, value, context)


class LayersInput(QgsProcessingParameterMultipleLayers):
    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        return _accepts(super().checkValueIsAcceptable, value, context)


class Sheets(LayersInput):
    """Its paths are read without QGIS: zips and folders are no layers, and there may be thousands."""


def flattened(value: Any) -> list[Any]:
    """A parameter's value as a list, however it was nested."""
    return [item for part in value for item in flattened(part)] if isinstance(value, list | tuple) else [value]


class Form:
    def __init__(self, algorithm: QgsProcessingAlgorithm) -> None:
        self._algorithm, self._advanced = algorithm, False

    def advanced(self) -> None:
        """The inputs after this call go under Advanced."""
        self._advanced = True

    def add(self, parameter: QgsProcessingParameterDefinition, help_text: str) -> None:
        parameter.setDescription(tr(parameter.description()))
        parameter.setHelp(tr(help_text))
        if self._advanced and not parameter.isDestination():
            parameter.setFlags(parameter.flags() | Flag.Advanced)
        self._algorithm.addParameter(parameter)

    def raster(self, name: str, title: str, help_text: str) -> None:
        self.add(RasterInput(name, title), help_text)

    def layer(self, name: str, title: str, help_text: str, optional: bool = False, points: bool = False) -> None:
        """A raster or polygons."""
        types = [Source.Raster, Source.VectorPolygon] + [Source.VectorPoint] * points
        self.add(LayerInput(name, title, optional=optional, types=types), help_text)

    def layers(self, name: str, title: str, help_text: str, kind: Qgis.ProcessingSourceType) -> None:
        self.add(LayersInput(name, title, kind), help_text)

    def features(self, name: str, title: str, help_text: str, kind: Qgis.ProcessingSourceType) -> None:
        self.add(QgsProcessingParameterFeatureSource(name, title, [kind]), help_text)

    def field(self, name: str, title: str, help_text: str, parent: str, several: bool = False) -> None:
        self.add(
            QgsProcessingParameterField(name, title, None, parent, allowMultiple=several, optional=True), help_text
        )

    def band(self, name: str, title: str, help_text: str, several: bool = False) -> None:
        self.add(QgsProcessingParameterBand(name, title, None, "INPUT", True, several), help_text)

    def text(self, name: str, title: str, help_text: str) -> None:
        self.add(QgsProcessingParameterString(name, title, optional=True), help_text)

    def file(self, name: str, title: str, help_text: str, kinds: str, optional: bool = True) -> None:
        self.add(QgsProcessingParameterFile(name, title, optional=optional, fileFilter=kinds), help_text)

    def flag(self, name: str, title: str, help_text: str, default: bool = False) -> None:
        self.add(QgsProcessingParameterBoolean(name, title, default), help_text)

    def choice(self, name: str, title: str, help_text: str, options: Sequence[str], unset: bool = False) -> None:
        """The first option is the default, unless it may stay `unset`."""
        default = None if unset else options[0]
        self.add(QgsProcessingParameterEnum(name, title, list(options), False, default, unset, True), help_text)

    def number(
        self, name: str, title: str, help_text: str, default: float | None, least: float, most: float | None = None
    ) -> None:
        """Whole if `least` is an int. Without a default it is optional."""
        kind = Qgis.ProcessingNumberParameterType
        parameter = QgsProcessingParameterNumber(
            name, title, kind.Integer if isinstance(least, int) else kind.Double, default, default is None, least
        )
        if most is not None:
            parameter.setMaximum(most)
        self.add(parameter, help_text)

    def raster_output(self, name: str, title: str, help_text: str, optional: bool = False) -> None:
        self.add(RasterOutput(name, title, None, optional, not optional), help_text)

    def sink(
        self, name: str, title: str, help_text: str, kind: Qgis.ProcessingSourceType, optional: bool = False
    ) -> None:
        self.add(QgsProcessingParameterFeatureSink(name, title, kind, None, optional, not optional), help_text)

    def file_output(self, name: str, title: str, help_text: str, kinds: str, optional: bool = False) -> None:
        self.add(QgsProcessingParameterFileDestination(name, title, kinds, None, optional, not optional), help_text)

    def report(self, help_text: str) -> None:
        self.add(
            QgsProcessingParameterFileDestination("REPORT", "Report", "HTML files (*.html)", None, True, True),
            help_text,
        )

    def returns(self, kind: type[float | str], **titles: str) -> None:
        output = QgsProcessingOutputNumber if kind is float else QgsProcessingOutputString
        for name, title in titles.items():
            self._algorithm.addOutput(output(name, tr(title)))
