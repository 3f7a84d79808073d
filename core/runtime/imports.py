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
    """The error for a package that is not installed. `cure` says how to run the check that installs it."""
    return LandsightError(f"The Python package {package} is not installed. {CHECK} {cure}.")


def require(package: str, cure: str = "with INSTALL ticked") -> ModuleType:
    """Imports a package, or raises an error that says whether it is absent or broken, and how to get it."""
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
    """Raises an error unless everything that training needs can be imported."""
    for package in (*TRAINING_PACKAGES, *RUNTIME_PACKAGES):
        require(package, "with INSTALL and TRAINING ticked")
