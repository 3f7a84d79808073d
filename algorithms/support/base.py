"""What every algorithm shares: its names, reading layers safely, drafts of outputs, and errors that users can read."""

from __future__ import annotations

import html
import math
from typing import TYPE_CHECKING, Any, ClassVar

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterNumber,
)
from qgis.PyQt.QtGui import QIcon

from ...core.errors import LandsightError
from ...core.language import tr, translation_note
from ...core.package import RESOURCES
from ...core.runtime.imports import BASE_PACKAGES, missing
from ...core.runtime.paths import use_base_packages
from .form import Form

if TYPE_CHECKING:
    from .run import Run

GROUPS = {
    "mapping": ("Map vegetation", "landsight"),
    "accuracy": ("Assess maps", "accuracy"),
    "blocks": ("Urban blocks", "blocks"),
    "preparation": ("Prepare", "preparation"),
}


class Algorithm(QgsProcessingAlgorithm):
    """A subclass's id is its name in lower case. It imports the core inside `work`, so that QGIS starts quickly."""

    title: ClassVar[str]
    section: ClassVar[str]
    keywords: ClassVar[str]
    summary: ClassVar[tuple[str, ...]]  # paragraphs

    def define(self, form: Form) -> None:
        raise NotImplementedError

    def work(self, run: Run) -> dict[str, Any]:
        """Returns the outputs that are not files or layers."""
        raise NotImplementedError

    def name(self) -> str:
        return type(self).__name__.lower()

    def displayName(self) -> str:
        return tr(self.title)

    def groupId(self) -> str:
        return self.section

    def group(self) -> str:
        return tr(GROUPS[self.section][0])

    def tags(self) -> list[str]:
        return self.keywords.split(",")

    def shortDescription(self) -> str:
        return tr(self.summary[0])

    def shortHelpString(self) -> str:
        return "\n".join(html.escape(text, quote=False) for text in [*map(tr, self.summary), *translation_note()])

    def svgIconPath(self) -> str:
        return str(RESOURCES / "icons" / f"{GROUPS[self.section][1]}.svg")

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def createInstance(self) -> Algorithm:
        return type(self)()

    def initAlgorithm(self, configuration: dict[str | None, Any] | None = None) -> None:
        self.define(Form(self))

    def checkParameterValues(
        self, parameters: dict[str | None, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """As QGIS's, but the message says what would be right."""
        for definition in self.parameterDefinitions():
            value = parameters.get(definition.name())
            if not definition.checkValueIsAcceptable(value, context):
                return False, _complaint(definition, value)
        return True, ""

    def prepareAlgorithm(
        self, parameters: dict[str | None, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> bool:
        """Runs on QGIS's main thread, the only place where a project's layers may be touched."""
        try:
            use_base_packages()
            from .layers import take_layers

            self._layers = take_layers(self, parameters, context)
        except (LandsightError, ImportError, OSError) as error:
            raise _readable(error) from None
        return True

    def processAlgorithm(
        self, parameters: dict[str | None, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> dict[str, Any]:
        from ...core.geo.session import close_handles
        from .run import Run

        try:
            with Run(self, parameters, context, feedback or QgsProcessingFeedback(), self._layers) as run:
                results = self.work(run)
        except (LandsightError, ImportError, OSError, MemoryError) as error:
            failure = _readable(error)
        else:
            return run.destinations.results | {name: _plain(value) for name, value in results.items()}
        finally:
            self._layers = {}
            close_handles()
        # Raised out here so that it holds no traceback, whose frames would keep files open.
        raise failure


def _complaint(definition: QgsProcessingParameterDefinition, value: object) -> str:
    name = definition.name()
    if value is None:
        return f"{name} is needed: {definition.help()}"
    if isinstance(definition, QgsProcessingParameterNumber):
        most = f" and at most {definition.maximum():,.10g}" if definition.maximum() < 1e300 else ""
        return f"{name} must be a number of at least {definition.minimum():g}{most}, not {value}."
    if definition.type() == "enum":
        return f"{name} must be one of {', '.join(definition.options())}, not {value}."
    return f"{name} cannot be '{value}': it was not found, or is of the wrong kind. {definition.help()}"


def _readable(error: BaseException) -> QgsProcessingException:
    if isinstance(error, ImportError) and (package := (error.name or "").split(".")[0]) in BASE_PACKAGES:
        error = missing(package)
    if isinstance(error, OSError):
        return QgsProcessingException(
            f"{error}. Check the free disk space and the folder's permissions. No output was changed."
        )
    if isinstance(error, MemoryError):
        return QgsProcessingException(
            "The computer ran out of memory. Close other programs, or work on a smaller area."
        )
    return QgsProcessingException(str(error))


def _plain(value: Any) -> Any:
    """qgis_process prints numpy numbers as nothing, and NaN is not JSON."""
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and math.isnan(value) else value
