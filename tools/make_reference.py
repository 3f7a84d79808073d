"""Writes the reference of the algorithms from their own help."""

from __future__ import annotations

import html
import sys
from pathlib import Path

from qgis.core import Qgis, QgsApplication, QgsProcessingAlgorithm, QgsProcessingParameterDefinition


def _default(parameter: QgsProcessingParameterDefinition) -> str:
    value = parameter.defaultValue()
    if parameter.type() == "expression":
        return "optional"
    if value is not None:
        return f"`{value:g}`" if isinstance(value, float) else f"`{value}`"
    return "optional" if parameter.flags() & Qgis.ProcessingParameterFlag.Optional else "**required**"


def _section(algorithm: QgsProcessingAlgorithm) -> list[str]:
    """The lines about one algorithm: its summary, its parameters and its results."""
    summary = algorithm.helpContent()["ALG_DESC"] if hasattr(algorithm, "helpContent") else algorithm.shortHelpString()
    lines = [f"## {algorithm.name()}", "", f"**{algorithm.displayName()}** (`{algorithm.id()}`)", ""]
    lines += [html.unescape(summary).replace("\n", "\n\n"), "", "| Parameter | Default | Meaning |", "|---|---|---|"]
    parameters = {parameter.name(): parameter for parameter in algorithm.parameterDefinitions()}
    for name, parameter in parameters.items():
        title = parameter.description()
        if parameter.isDestination():
            title += " (output)"
        choices = f" One of: {', '.join(parameter.options())}." if parameter.type() == "enum" else ""
        lines.append(f"| `{name}` | {_default(parameter)} | {title}. {parameter.help()}{choices} |")
    destinations = {parameter.name() for parameter in algorithm.destinationParameterDefinitions()}
    values = [output for output in algorithm.outputDefinitions() if output.name() not in destinations]
    if values:
        lines += ["", "| Result | Meaning |", "|---|---|", *(f"| `{v.name()}` | {v.description()} |" for v in values)]
    return [*lines, ""]


def reference() -> str:
    """The whole page in Markdown: the algorithms by name, and then the workflows."""
    provider = QgsApplication.processingRegistry().providerById("landsight")
    algorithms = sorted(
        provider.algorithms(), key=lambda algorithm: (algorithm.groupId() == "workflows", algorithm.name())
    )
    lines = [
        "# Reference",
        "",
        "Generated from the algorithms' help by `make generated`. Scores are fractions, and an undefined one is NULL.",
        "",
        *(f"- [{algorithm.name()}](#{algorithm.name()}): {algorithm.displayName()}" for algorithm in algorithms),
        "",
    ]
    return "\n".join(lines + [line for algorithm in algorithms for line in _section(algorithm)])


if __name__ == "__main__":
    from headless import start_qgis

    application = start_qgis()
    Path(sys.argv[1]).write_text(reference(), encoding="utf-8")
