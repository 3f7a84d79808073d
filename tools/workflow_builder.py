"""Builds Modeler workflows from Python."""

from __future__ import annotations

import sys
from typing import Any

from qgis.core import (
    QgsApplication,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProcessingModelParameter,
    QgsProcessingParameterDefinition,
)
from qgis.PyQt.QtCore import QPointF

from landsight.core.package import MODELS

Source = QgsProcessingModelChildParameterSource
given = Source.fromModelParameter  # an input of the workflow
result = Source.fromChildOutput  # an output of an earlier step
formula = Source.fromExpression

# The Modeler's diagram has three columns: inputs, steps and outputs. These are their first boxes and their spacing.
_INPUT_X, _INPUT_Y, _INPUT_SPACING = 130, 60, 80
_STEP_X, _STEP_Y, _STEP_SPACING = 500, 80, 150
_OUTPUT_X, _OUTPUT_Y, _OUTPUT_SPACING = 820, 110, 60

# For each output of a step that the workflow keeps: its name in the workflow, its title and its help.
KeptOutputs = dict[str, tuple[str, str, str]]


class Builder:
    """Builds a Modeler workflow: `take` and `borrow` add inputs, `step` adds an algorithm, `save` writes the file."""

    def __init__(self, title: str, summary: str) -> None:
        self.model = QgsProcessingModelAlgorithm(title, "Workflows")
        self._help = {"ALG_DESC": summary}  # and then the help of each input and output, by its name
        self._input_names: list[str] = []  # in the dialog's order

    def take(self, definition: QgsProcessingParameterDefinition, help_text: str) -> None:
        """Adds an input to the workflow."""
        component = QgsProcessingModelParameter(definition.name())
        component.setPosition(QPointF(_INPUT_X, _INPUT_Y + _INPUT_SPACING * len(self._input_names)))
        self.model.addModelParameter(definition, component)
        self._input_names.append(definition.name())
        self._help[definition.name()] = help_text

    def borrow(self, algorithm: str, *names: str) -> dict[str, Source]:
        """Adds copies of an algorithm's own inputs to the workflow, and returns them ready to pass to a step."""
        lender = QgsApplication.processingRegistry().algorithmById(algorithm)
        for name in names:
            definition = lender.parameterDefinition(name).clone()
            self.take(definition, definition.help())
        return {name: given(name) for name in names}

    def step(self, name: str, algorithm: str, keep: KeptOutputs | None = None, **values: Any) -> Source:
        """Adds a step that runs an algorithm, and returns its OUTPUT for later steps.

        Each of `values` is a parameter of the algorithm: a `Source`, a fixed value, or a list of those.
        """
        row = len(self.model.childAlgorithms())
        child = QgsProcessingModelChildAlgorithm(algorithm)
        child.setChildId(name)
        child.setDescription(name.capitalize())
        child.setPosition(QPointF(_STEP_X, _STEP_Y + _STEP_SPACING * row))
        for parameter, value in values.items():
            child.addParameterSources(parameter, _as_sources(value))
        child.setModelOutputs(self._outputs(name, keep or {}, top=_OUTPUT_Y + _STEP_SPACING * row))
        self.model.addChildAlgorithm(child)
        return result(name, "OUTPUT")

    def _outputs(self, step: str, keep: KeptOutputs, top: int) -> dict[str, QgsProcessingModelOutput]:
        """Makes outputs of a step into outputs of the workflow, and notes their help."""
        outputs = {}
        for index, (step_output, (name, title, help_text)) in enumerate(keep.items()):
            output = QgsProcessingModelOutput(name, title)
            output.setChildId(step)
            output.setChildOutputName(step_output)
            output.setPosition(QPointF(_OUTPUT_X, top + _OUTPUT_SPACING * index))
            outputs[name] = output
            self._help[name] = help_text
        return outputs

    def save(self, name: str) -> None:
        """Checks the workflow, and writes it as models/NAME.model3."""
        self.model.setParameterOrder(self._input_names)
        self.model.updateDestinationParameters()
        self.model.setHelpContent(self._help)
        is_valid, problems = self.model.validate()
        if not is_valid:
            sys.exit(f"{name}: {problems}")
        path = MODELS / f"{name}.model3"
        if not self.model.toFile(str(path)):
            sys.exit(f"{path} could not be written.")


def _as_sources(value: Any) -> list[Source]:
    """A parameter's value as the list of sources that the Modeler stores."""
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, Source) else Source.fromStaticValue(item) for item in items]
