"""The Processing provider, which lists the algorithms and the shipped workflows."""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingProvider,
)
from qgis.PyQt.QtGui import QIcon

from ..core.language import tr, use_language
from ..core.package import MODELS, RESOURCES, version
from ..core.runtime.paths import use_home
from .support.base import Algorithm, explain_bad_value
from .support.parameter_types import RASTER_FORMATS, accepts_paths
from .support.vector_formats import offered_extensions


def find_algorithms() -> list[type[Algorithm]]:
    """The algorithms that the modules of this package define, so that a new one needs only its own file.

    Their order does not matter: QGIS and the reference both sort them.
    """
    found = []
    for entry in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if entry.ispkg:
            continue
        module = importlib.import_module(f".{entry.name}", __package__)
        for value in vars(module).values():
            is_algorithm = isinstance(value, type) and Algorithm in value.__mro__
            if is_algorithm and value.__module__ == module.__name__:
                found.append(value)
    return found


def _language_of_qgis() -> str:
    """The two-letter code of QGIS's language.

    The locale does not follow `qgis --lang`, so it serves only where QGIS has chosen no translation.
    """
    application = QgsApplication.instance()
    chosen = application.translation() if isinstance(application, QgsApplication) else ""
    return str(chosen or QgsApplication.locale())[:2]


class Provider(QgsProcessingProvider):
    """Landsight in the Processing Toolbox. The methods in camel case are those that QGIS calls."""

    def __init__(self) -> None:
        super().__init__()
        self._with_workflows = False
        use_language(_language_of_qgis())
        use_home(Path(QgsApplication.qgisSettingsDirPath(), "landsight"))

    def id(self) -> str:
        return "landsight"

    def name(self) -> str:
        return "Landsight"

    def versionInfo(self) -> str:
        return version()

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        return str(RESOURCES / "icons" / "landsight.svg")

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return list(RASTER_FORMATS)

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """QGIS 4 asks this instead of the method above."""
        return [(driver, extension) for extension, driver in RASTER_FORMATS.items()]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return offered_extensions()

    def supportedOutputTableExtensions(self) -> list[str]:
        return offered_extensions()

    def defaultRasterFileExtension(self) -> str:
        return "tif"

    def loadAlgorithms(self) -> None:
        for algorithm in find_algorithms():
            self.addAlgorithm(algorithm())
        if self._with_workflows:
            self._load_workflows()

    def add_workflows(self) -> None:
        """Loads the shipped workflows. Call it once the provider is registered, because they use its algorithms."""
        self._with_workflows = True
        self._load_workflows()
        self.algorithmsLoaded.emit()

    def _load_workflows(self) -> None:
        for path in sorted(MODELS.glob("*.model3")):
            workflow = Workflow(path)
            if workflow.is_loaded:
                self.addAlgorithm(workflow)


class Workflow(QgsProcessingModelAlgorithm):
    """A shipped Processing model, translated, with its file's name as a stable id."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.is_loaded = self.fromFile(str(path))
        self._title = tr(super().name())
        self.setSourceFilePath(str(path))
        self.setGroup(tr(super().group()))
        help_texts: dict[str, Any] = self.helpContent()
        self.setHelpContent({key: tr(text) for key, text in help_texts.items()})
        for parameter in self.parameterDefinitions():
            parameter.setDescription(tr(parameter.description()))
            parameter.setHelp(tr(help_texts.get(parameter.name(), "")))

    def name(self) -> str:
        return self._path.stem

    def displayName(self) -> str:
        return self._title

    def groupId(self) -> str:
        return "workflows"

    def checkParameterValues(
        self, parameters: dict[str | None, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Checks the values as the algorithms do. A saved model has only QGIS's own types, which refuse a product."""
        for definition in self.parameterDefinitions():
            value = parameters.get(definition.name())
            if definition.type() in ("raster", "layer", "multilayer"):
                is_acceptable = accepts_paths(definition.checkValueIsAcceptable, value, context)
            else:
                is_acceptable = definition.checkValueIsAcceptable(value, context)
            if not is_acceptable:
                return False, explain_bad_value(definition, value)
        return True, ""

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> dict[str, Any]:
        """Names the loaded results by their titles. QGIS would use the outputs' ids, such as ndvi_map."""
        titles = {output.name(): output.description() for output in self.destinationParameterDefinitions()}
        for layer in context.layersToLoadOnCompletion():
            details = context.layerToLoadOnCompletionDetails(layer)
            details.name = titles.get(details.name, details.name)
        return {}  # This leaves the results as they are.

    def createInstance(self) -> Workflow:
        return Workflow(self._path)
