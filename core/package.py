"""Where the package's own files are."""

from __future__ import annotations

import configparser
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RESOURCES = ROOT / "resources"
MODELS = ROOT / "models"
SHIPPED_MODEL = MODELS / "forest.onnx"


@cache
def version() -> str:
    """Landsight's version, from the metadata that QGIS reads too."""
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    return metadata["general"]["version"]
