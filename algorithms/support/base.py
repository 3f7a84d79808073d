"""What every algorithm shares: its names, reading layers safely, drafts of outputs, and errors that users can read."""

from __future__ import annotations

import errno
import html
import math
import os
import tempfile
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterNumber,
)
from qgis.PyQt.QtGui import QIcon

from ...core.errors import LandsightError, explain
from ...core.language import tr, translation_note
from ...core.package import RESOURCES
from ...core.runtime.imports import BASE_PACKAGES, missing
from ...core.runtime.paths import home, use_base_packages
from .form import Form
from .install_offer import offer_installation

if TYPE_CHECKING:
    from .run import Run

# A number parameter without a maximum reports the largest float, which is above this.
_NO_MAXIMUM = 1e300


class Group(NamedTuple):
    """A folder of the Processing Toolbox."""

    title: str
    icon: str  # the stem of a file in resources/icons


GROUPS = {
    "mapping": Group("Map vegetation", icon="landsight"),
    "accuracy": Group("Assess maps", icon="accuracy"),
    "inventory": Group("Stands and change", icon="landsight"),
    "blocks": Group("Urban blocks", icon="blocks"),
    "preparation": Group("Prepare", icon="preparation"),
}


class Algorithm(QgsProcessingAlgorithm):
    """The base of every algorithm. A subclass sets the four texts below and writes `define` and `work`.

    Its id is its name in lower case, which is also the name of its file in algorithms/. It imports the core inside
    `work`, so that QGIS starts quickly. The methods in camel case are those that QGIS calls.
    """

    title: ClassVar[str]
    section: ClassVar[str]  # a key of GROUPS
    keywords: ClassVar[str]  # for the toolbox's search, separated by commas
    summary: ClassVar[tuple[str, ...]]  # the paragraphs of the help

    def define(self, form: Form) -> None:
        """Declares the parameters and the outputs."""
        raise NotImplementedError

    def work(self, run: Run) -> dict[str, Any]:
        """Does the work on a background thread, and returns the results that are not files or layers."""
        raise NotImplementedError

    def name(self) -> str:
        return type(self).__name__.lower()

    def displayName(self) -> str:
        return tr(self.title)

    def groupId(self) -> str:
        return self.section

    def group(self) -> str:
        return tr(GROUPS[self.section].title)

    def tags(self) -> list[str]:
        return self.keywords.split(",")

    def shortDescription(self) -> str:
        return tr(self.summary[0])

    def shortHelpString(self) -> str:
        paragraphs = [tr(paragraph) for paragraph in self.summary] + translation_note()
        return "\n".join(html.escape(paragraph, quote=False) for paragraph in paragraphs)

    def svgIconPath(self) -> str:
        return str(RESOURCES / "icons" / f"{GROUPS[self.section].icon}.svg")

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def createInstance(self) -> Algorithm:
        return type(self)()

    def initAlgorithm(self, configuration: dict[str | None, Any] | None = None) -> None:
        self.define(Form(self))

    def checkParameterValues(
        self, parameters: dict[str | None, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Checks the values as QGIS does, but with a message that says what would be right."""
        for definition in self.parameterDefinitions():
            value = parameters.get(definition.name())
            if not definition.checkValueIsAcceptable(value, context):
                return False, explain_bad_value(definition, value)
        return True, ""

    def prepareAlgorithm(
        self, parameters: dict[str | None, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> bool:
        """Takes snapshots of the input layers.

        This runs on QGIS's main thread, the only place where a project's layers may be touched.
        """
        try:
            use_base_packages()
            from ...core.geo.session import close_handles
            from .layers import take_layers

            try:
                self._layers = take_layers(self, parameters, context)
            finally:
                close_handles()  # The main thread lives on, and would keep a product's files open until QGIS exits.
        except (LandsightError, ImportError, OSError) as error:
            failure = _readable_error(error)
        else:
            return True
        # QGIS never frees this error. Raised out here, it holds no frames that would keep files open.
        raise failure

    def processAlgorithm(
        self, parameters: dict[str | None, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> dict[str, Any]:
        """Runs `work`, publishes its outputs if it succeeds, and turns expected failures into messages."""
        from ...core.geo.session import close_handles
        from .run import Run

        try:
            with Run(self, parameters, context, feedback or QgsProcessingFeedback(), self._layers) as run:
                results = self.work(run)
        except (LandsightError, ImportError, OSError, MemoryError) as error:
            failure = _readable_error(error)
        else:
            if source := self._input_name():
                run.destinations.name_layers(source)
            return run.destinations.results | {name: _plain_value(value) for name, value in results.items()}
        finally:
            self._layers = {}
            close_handles()
        # Raised out here so that it holds no traceback, whose frames would keep files open.
        raise failure

    def _input_name(self) -> str:
        """The name of the first input layer, or "" if there is none or it is one of several."""
        first = next(iter(self._layers.values()), [])
        return str(first[0].name) if len(first) == 1 else ""


def explain_bad_value(definition: QgsProcessingParameterDefinition, value: object) -> str:
    """Says why a value was refused, and what the parameter takes."""
    name = definition.name()
    if value is None:
        return tr("{name} is needed: {help}", name=name, help=definition.help())
    if isinstance(definition, QgsProcessingParameterNumber):
        limits = tr("at least {minimum:g}", minimum=definition.minimum())
        if definition.maximum() < _NO_MAXIMUM:
            limits += tr(" and at most {maximum:,.10g}", maximum=definition.maximum())
        return tr("{name} must be a number of {limits}, not {value}.", name=name, limits=limits, value=value)
    if definition.type() == "enum":
        return tr(
            "{name} must be one of {options}, not {value}.",
            name=name,
            options=", ".join(definition.options()),
            value=value,
        )
    if isinstance(value, str) and os.path.exists(value):
        return tr(
            "{name} cannot be '{value}': it is of the wrong kind, or incomplete or damaged. {help}",
            name=name,
            value=value,
            help=definition.help(),
        )
    return tr(
        "{name} cannot be '{value}': it was not found, or is of the wrong kind. {help}",
        name=name,
        value=value,
        help=definition.help(),
    )


def _readable_error(error: BaseException) -> QgsProcessingException:
    """Turns an expected failure into Processing's error, which QGIS shows without a traceback."""
    if isinstance(error, ImportError):
        package = (error.name or "").split(".")[0]
        if package in BASE_PACKAGES:
            error = missing(package)
    offer_installation(error)
    if isinstance(error, OSError):
        if error.errno == errno.ENOSPC and error.filename is None:
            # An output's disk would have been named, which leaves the folders for unfinished work.
            return QgsProcessingException(
                tr(
                    "The disk is full where Landsight keeps unfinished work, in {home} or {temporary}. Free some "
                    "space there.",
                    home=home(),
                    temporary=tempfile.gettempdir(),
                )
            )
        return QgsProcessingException(explain(error))
    if isinstance(error, MemoryError):
        return QgsProcessingException(
            tr("The computer ran out of memory. Close other programs, or work on a smaller area.")
        )
    return QgsProcessingException(str(error))


def _plain_value(value: Any) -> Any:
    """A result as plain Python. qgis_process prints numpy numbers as nothing, and NaN is not JSON."""
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float) and math.isnan(value):
        return None
    return value
