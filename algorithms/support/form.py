"""Declares an algorithm's parameters and outputs, each with translated help."""

from __future__ import annotations

from collections.abc import Sequence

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
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
)

from ...core.language import tr
from .parameter_types import FeaturesInput, LayerInput, LayersInput, RasterInput, RasterOutput

Source = Qgis.ProcessingSourceType
Flag = Qgis.ProcessingParameterFlag
TABLE_FILES = "Tables (*.csv *.xlsx *.ods *.txt *.tsv *.xls);;All files (*.*)"
ONNX_FILES = "ONNX models (*.onnx)"


class Form:
    """Adds parameters to an algorithm, in the order in which its dialog shows them.

    Each method takes the parameter's name, which scripts rely on, and then its title and help in English. An optional
    output is written only if the user asks for it.
    """

    def __init__(self, algorithm: QgsProcessingAlgorithm) -> None:
        self._algorithm = algorithm
        self._advanced = False

    def advanced(self) -> None:
        """Puts the inputs that are added after this call under Advanced."""
        self._advanced = True

    def add(self, parameter: QgsProcessingParameterDefinition, help_text: str) -> None:
        """Adds a parameter of any type, and translates its title and help."""
        parameter.setDescription(tr(parameter.description()))
        parameter.setHelp(tr(help_text))
        if self._advanced and not parameter.isDestination():
            parameter.setFlags(parameter.flags() | Flag.Advanced)
        self._algorithm.addParameter(parameter)

    def raster(self, name: str, title: str, help_text: str) -> None:
        """Adds a raster input."""
        self.add(RasterInput(name, title), help_text)

    def layer(self, name: str, title: str, help_text: str, *, optional: bool = False, points: bool = False) -> None:
        """Adds an input that takes a raster or polygons, and with `points` also points."""
        types = [Source.Raster, Source.VectorPolygon]
        if points:
            types.append(Source.VectorPoint)
        self.add(LayerInput(name, title, optional=optional, types=types), help_text)

    def layers(self, name: str, title: str, help_text: str, kind: Qgis.ProcessingSourceType) -> None:
        """Adds an input that takes several layers."""
        self.add(LayersInput(name, title, kind), help_text)

    def features(self, name: str, title: str, help_text: str, kind: Qgis.ProcessingSourceType) -> None:
        """Adds a vector input that the user may limit to the selected features."""
        self.add(FeaturesInput(name, title, [kind]), help_text)

    def field(self, name: str, title: str, help_text: str, *, parent: str, several: bool = False) -> None:
        """Adds an optional choice among the fields of the input `parent`, which `features` must have added."""
        parameter = QgsProcessingParameterField(
            name, title, parentLayerParameterName=parent, allowMultiple=several, optional=True
        )
        self.add(parameter, help_text)

    def band(self, name: str, title: str, help_text: str, *, several: bool = False) -> None:
        """Adds an optional choice among the bands of the raster INPUT."""
        parameter = QgsProcessingParameterBand(
            name, title, parentLayerParameterName="INPUT", optional=True, allowMultiple=several
        )
        self.add(parameter, help_text)

    def text(self, name: str, title: str, help_text: str) -> None:
        """Adds an optional line of text."""
        self.add(QgsProcessingParameterString(name, title, optional=True), help_text)

    def file(self, name: str, title: str, help_text: str, file_filter: str, *, optional: bool = True) -> None:
        """Adds an input file that is not a layer."""
        self.add(QgsProcessingParameterFile(name, title, optional=optional, fileFilter=file_filter), help_text)

    def flag(self, name: str, title: str, help_text: str, *, default: bool = False) -> None:
        """Adds a tick box."""
        self.add(QgsProcessingParameterBoolean(name, title, default), help_text)

    def choice(self, name: str, title: str, help_text: str, options: Sequence[str], *, optional: bool = False) -> None:
        """Adds a choice among words. The first is the default, unless the choice is optional."""
        default = None if optional else options[0]
        parameter = QgsProcessingParameterEnum(
            name, title, list(options), defaultValue=default, optional=optional, usesStaticStrings=True
        )
        self.add(parameter, help_text)

    def number(
        self, name: str, title: str, help_text: str, *, default: float | None, least: float, most: float | None = None
    ) -> None:
        """Adds a number, which must be whole if `least` is an int. With a default of None it is optional."""
        kinds = Qgis.ProcessingNumberParameterType
        kind = kinds.Integer if isinstance(least, int) else kinds.Double
        parameter = QgsProcessingParameterNumber(
            name, title, kind, defaultValue=default, optional=default is None, minValue=least
        )
        if most is not None:
            parameter.setMaximum(most)
        self.add(parameter, help_text)

    def raster_output(self, name: str, title: str, help_text: str, *, optional: bool = False) -> None:
        """Adds a GeoTIFF output."""
        self.add(RasterOutput(name, title, optional=optional, createByDefault=not optional), help_text)

    def sink(
        self, name: str, title: str, help_text: str, kind: Qgis.ProcessingSourceType, *, optional: bool = False
    ) -> None:
        """Adds a vector output: a file, a memory layer or a database table."""
        parameter = QgsProcessingParameterFeatureSink(
            name, title, kind, optional=optional, createByDefault=not optional
        )
        self.add(parameter, help_text)

    def file_output(self, name: str, title: str, help_text: str, file_filter: str, *, optional: bool = False) -> None:
        """Adds an output file that is not a layer."""
        parameter = QgsProcessingParameterFileDestination(
            name, title, file_filter, optional=optional, createByDefault=not optional
        )
        self.add(parameter, help_text)

    def report(self, help_text: str) -> None:
        """Adds the HTML output REPORT, which is written unless the user skips it."""
        parameter = QgsProcessingParameterFileDestination(
            "REPORT", "Report", "HTML files (*.html)", optional=True, createByDefault=True
        )
        self.add(parameter, help_text)

    def returns(self, kind: type[float | str], **titles: str) -> None:
        """Declares results that are numbers or text, each as NAME="Title"."""
        output = QgsProcessingOutputNumber if kind is float else QgsProcessingOutputString
        for name, title in titles.items():
            self._algorithm.addOutput(output(name, tr(title)))
