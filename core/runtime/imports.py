"""Imports an optional package, telling an absent one from a broken one."""

from __future__ import annotations

import importlib
from types import ModuleType

from ..errors import LandsightError

CHECK = "Run Landsight > Check environment (landsight:checkenvironment)"
BASE_PACKAGES = ("shapely", "scipy", "charset_normalizer")
RUNTIME_PACKAGES = ("onnxruntime", "onnx")
TRAINING_PACKAGES = ("torch", "torchvision", "timm", "safetensors")


def missing(package: str, cure: str = "with INSTALL ticked") -> LandsightError:
    return LandsightError(f"The Python package {package} is not installed. {CHECK} {cure}.")


def require(package: str, cure: str = "with INSTALL ticked") -> ModuleType:
    try:
        return importlib.import_module(package)
    except Exception as error:  # Compiled packages fail in many ways: DLLs, numpy versions, missing symbols.
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            raise missing(package, cure) from None
        raise LandsightError(
            f"The Python package {package} is installed but broken: {type(error).__name__}: {error}. "
            f"{CHECK} {cure} to get a working copy."
        ) from None


def require_training_packages() -> None:
    for package in (*TRAINING_PACKAGES, *RUNTIME_PACKAGES):
        require(package, "with INSTALL and TRAINING ticked")
