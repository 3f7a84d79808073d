"""QGIS without its window, for the tools and the tests."""

from __future__ import annotations

import json
import subprocess

from qgis.analysis import QgsNativeAlgorithms
from qgis.core import QgsApplication

from landsight.core.language import use_language
from landsight.plugin import register


def start_qgis() -> QgsApplication:
    """With the native algorithms and Landsight, in English. Keep the result alive."""
    application = QgsApplication([], False)
    application.initQgis()
    application.native = QgsNativeAlgorithms()
    application.processingRegistry().addProvider(application.native)
    register()
    use_language("en")
    application.processingRegistry().providerById("landsight").refreshAlgorithms()
    return application


def command(name: str, **parameters: object) -> list[str]:
    """For `qgis_process`. A name without a provider is Landsight's."""
    pairs = (
        f"{key}={item}" for key, value in parameters.items() for item in (value if isinstance(value, list) else [value])
    )
    return ["qgis_process", "--json", "run", name if ":" in name else f"landsight:{name}", "--", *pairs]


def run_command(name: str, **parameters: object) -> dict:
    done = subprocess.run(command(name, **parameters), capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{name} failed:\n{done.stderr}{done.stdout}")
    return json.loads(done.stdout)["results"]
