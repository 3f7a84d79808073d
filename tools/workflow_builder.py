"""Builds Modeler workflows from Python."""

from __future__ import annotations

import sys
from typing import Any

from qgis.core import (
    Qgis,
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


class Builder:
    """Builds a Modeler workflow: `take` and `borrow` add inputs, `step` adds an algorithm, `save` writes the file."""

    def __init__(self, title: str, summary: str) -> None:
        self.model, self._help = QgsProcessingModelAlgorithm(title, "Workflows"), {"ALG_DESC": summary}
        self._order: list[str] = []

    def take(self, definition: QgsProcessingParameterDefinition, help_text: str) -> None:
        """Adds an input to the workflow."""
        component = QgsProcessingModelParameter(definition.name())
        component.setPosition(QPointF(130, 60 + 80 * len(self.model.parameterComponents())))
        self.model.addModelParameter(definition, component)
        self._order.append(definition.name())
        self._help[definition.name()] = help_text

    def borrow(self, algorithm: str, *names: str, help_text: str = "") -> dict[str, Source]:
        """Adds copies of an algorithm's own inputs, ready to pass to a step. `help_text` makes them required."""
        for name in names:
            definition = QgsApplication.processingRegistry().algorithmById(algorithm).parameterDefinition(name).clone()
            if help_text:
                definition.setFlags(definition.flags() & ~Qgis.ProcessingParameterFlag.Optional)
            self.take(definition, help_text or definition.help())
        return {name: given(name) for name in names}

    def step(
        self, name: str, algorithm: str, keep: dict[str, tuple[str, str, str]] | None = None, **values: Any
    ) -> Source:
        """`keep` makes outputs of the step outputs of the workflow: a name, a title and help for each."""
        child, row = QgsProcessingModelChildAlgorithm(algorithm), len(self.model.childAlgorithms())
        child.setChildId(name)
        child.setDescription(name.capitalize())
        child.setPosition(QPointF(500, 80 + 150 * row))
        for key, value in values.items():
            items = value if isinstance(value, list) else [value]
            child.addParameterSources(key, [v if isinstance(v, Source) else Source.fromStaticValue(v) for v in items])
        outputs = {}
        for index, (key, (output_name, title, help_text)) in enumerate((keep or {}).items()):
            output = outputs[output_name] = QgsProcessingModelOutput(output_name, title)
            output.setChildId(name)
            output.setChildOutputName(key)
            output.setPosition(QPointF(820, 110 + 150 * row + 60 * index))
            self._help[output_name] = help_text
        child.setModelOutputs(outputs)
        self.model.addChildAlgorithm(child)
        return result(name, "OUTPUT")

    def save(self, name: str) -> None:
        """Checks the workflow, and writes it as models/NAME.model3."""
        self.model.setParameterOrder(self._order)
        self.model.updateDestinationParameters()
        self.model.setHelpContent(self._help)
        valid, problems = self.model.validate()
        if not valid or not self.model.toFile(str(MODELS / f"{name}.model3")):
            sys.exit(f"{name}: {problems}")
