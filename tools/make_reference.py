"""Writes the reference of the algorithms from their own help."""

from __future__ import annotations

import html
import sys
from pathlib import Path

from qgis.core import Qgis, QgsApplication, QgsProcessingAlgorithm, QgsProcessingParameterDefinition


def reference() -> str:
    """The whole page in Markdown: the algorithms by name, and then the workflows."""
    provider = QgsApplication.processingRegistry().providerById("landsight")
    algorithms = sorted(provider.algorithms(), key=_place_on_page)
    lines = [
        "# Reference",
        "",
        "Generated from the algorithms' help by `make generated`. Scores are fractions, and an undefined one is NULL.",
        "",
    ]
    for algorithm in algorithms:
        lines.append(f"- [{algorithm.name()}](#{algorithm.name()}): {algorithm.displayName()}")
    lines.append("")
    for algorithm in algorithms:
        lines += _introduction(algorithm) + _parameter_table(algorithm) + _result_table(algorithm)
    return "\n".join(lines)


def _place_on_page(algorithm: QgsProcessingAlgorithm) -> tuple[bool, str]:
    is_workflow = algorithm.groupId() == "workflows"
    return is_workflow, algorithm.name()


def _introduction(algorithm: QgsProcessingAlgorithm) -> list[str]:
    """The lines with an algorithm's heading, title, id and summary."""
    is_workflow = hasattr(algorithm, "helpContent")
    summary = algorithm.helpContent()["ALG_DESC"] if is_workflow else algorithm.shortHelpString()
    paragraphs = html.unescape(summary).replace("\n", "\n\n")
    return [f"## {algorithm.name()}", "", f"**{algorithm.displayName()}** (`{algorithm.id()}`)", "", paragraphs, ""]


def _parameter_table(algorithm: QgsProcessingAlgorithm) -> list[str]:
    """The lines of the table of inputs, and of outputs that are files or layers."""
    rows = []
    for parameter in algorithm.parameterDefinitions():
        rows.append(f"| `{parameter.name()}` | {_default(parameter)} | {_meaning(parameter)} |")
    return ["| Parameter | Default | Meaning |", "|---|---|---|", *rows, ""]


def _default(parameter: QgsProcessingParameterDefinition) -> str:
    """A parameter's default value, or else whether it must be given."""
    if parameter.type() == "expression":
        return "optional"  # Its default is too long for a table, and its help describes it.
    value = parameter.defaultValue()
    if isinstance(value, float):
        return f"`{value:g}`"
    if value is not None:
        return f"`{value}`"
    is_optional = parameter.flags() & Qgis.ProcessingParameterFlag.Optional
    return "optional" if is_optional else "**required**"


def _meaning(parameter: QgsProcessingParameterDefinition) -> str:
    """A parameter's title, its help and any choices."""
    title = parameter.description()
    if parameter.isDestination():
        title += " (output)"
    meaning = f"{title}. {parameter.help()}"
    if parameter.type() == "enum":
        meaning += f" One of: {', '.join(parameter.options())}."
    return meaning


def _result_table(algorithm: QgsProcessingAlgorithm) -> list[str]:
    """The lines of the table of results that are numbers or texts."""
    destinations = {parameter.name() for parameter in algorithm.destinationParameterDefinitions()}
    results = [output for output in algorithm.outputDefinitions() if output.name() not in destinations]
    if not results:
        return []
    rows = [f"| `{result.name()}` | {result.description()} |" for result in results]
    return ["| Result | Meaning |", "|---|---|", *rows, ""]


if __name__ == "__main__":
    from headless import start_qgis

    application = start_qgis()
    Path(sys.argv[1]).write_text(reference(), encoding="utf-8")
