"""QGIS without its window, for the tools and the tests."""

from __future__ import annotations

import json
import subprocess

from qgis.analysis import QgsNativeAlgorithms
from qgis.core import QgsApplication

from landsight.core.language import use_language
from landsight.plugin import register


def start_qgis() -> QgsApplication:
    """Starts QGIS with the native algorithms and Landsight, in English. Keep the result alive."""
    application = QgsApplication([], False)
    application.initQgis()
    application.native = QgsNativeAlgorithms()
    application.processingRegistry().addProvider(application.native)
    register()
    use_language("en")
    application.processingRegistry().providerById("landsight").refreshAlgorithms()
    return application


def command(name: str, **parameters: object) -> list[str]:
    """The `qgis_process` command that runs an algorithm. A name without a provider is Landsight's."""
    pairs = []
    for key, value in parameters.items():
        items = value if isinstance(value, list) else [value]
        pairs += [f"{key}={item}" for item in items]
    algorithm = name if ":" in name else f"landsight:{name}"
    return ["qgis_process", "--json", "run", algorithm, "--", *pairs]


def run_command(name: str, **parameters: object) -> dict:
    """Runs an algorithm in `qgis_process`, and gives its results."""
    done = subprocess.run(command(name, **parameters), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{name} failed:\n{done.stderr}{done.stdout}")
    return json.loads(done.stdout)["results"]
