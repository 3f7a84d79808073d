"""The Processing provider."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsProcessingModelAlgorithm, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..core.language import tr, use_language
from ..core.package import MODELS, RESOURCES, version
from ..core.runtime.paths import use_home
from .assess import Assess
from .blockhistograms import BlockHistograms
from .checkenvironment import CheckEnvironment
from .classifyndvi import ClassifyNdvi
from .comparemaps import CompareMaps
from .hsbdkmeans import HsbdKmeans
from .objectiou import ObjectIou
from .optimisemodel import OptimiseModel
from .prepareegis import PrepareEgis
from .samplepoints import SamplePoints
from .segment import Segment
from .stackkompsat import StackKompsat
from .train import Train

ALGORITHMS = (
    ClassifyNdvi, Segment, Train, OptimiseModel,
    Assess, CompareMaps, ObjectIou, SamplePoints,
    BlockHistograms, HsbdKmeans,
    PrepareEgis, StackKompsat, CheckEnvironment,
)  # fmt: skip


class Provider(QgsProcessingProvider):
    def __init__(self) -> None:
        super().__init__()
        self._with_workflows = False
        use_language(QgsApplication.locale()[:2])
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
        return ["tif", "tiff", "vrt"]

    def defaultRasterFileExtension(self) -> str:
        return "tif"

    def loadAlgorithms(self) -> None:
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())
        if self._with_workflows:
            self._load_workflows()

    def add_workflows(self) -> None:
        """Workflows use this provider's algorithms, so they load only once it is registered."""
        self._with_workflows = True
        self._load_workflows()
        self.algorithmsLoaded.emit()

    def _load_workflows(self) -> None:
        for path in sorted(MODELS.glob("*.model3")):
            workflow = Workflow(path)
            if workflow.is_loaded:
                self.addAlgorithm(workflow)


class Workflow(QgsProcessingModelAlgorithm):
    """A shipped model, under its file's name as a stable id, and translated."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self.is_loaded = path, self.fromFile(str(path))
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

    def createInstance(self) -> Workflow:
        return Workflow(self._path)
