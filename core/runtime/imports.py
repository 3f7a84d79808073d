"""Imports an optional package, telling an absent one from a broken one."""

from __future__ import annotations

import importlib
from types import ModuleType

from ..errors import LandsightError, UnfitSystem
from ..language import tr, translatable
from .cpp_runtime import load_runtime, require_new_enough
from .pythons import macos_cure

CHECK = translatable("Run Landsight > Check environment (landsight:checkenvironment)")
BASE_PACKAGES = ("shapely", "scipy", "charset_normalizer")
RUNTIME_PACKAGES = ("onnxruntime", "onnx")
TRAINING_PACKAGES = ("torch", "torchvision", "timm", "safetensors")
# What macOS says when a signed program, such as the Python in QGIS's bundle, loads a library that others have built.
_REFUSED_BY_MACOS = "not valid for use in process"


class MissingPackage(LandsightError):
    """A package is absent or broken, and Check environment can install it."""

    # The defaults let pickle rebuild the error when it comes from a cluster worker.
    def __init__(self, message: str, package: str = "", for_training: bool = False) -> None:
        super().__init__(message)
        self.package = package
        self.for_training = for_training


def missing(package: str, for_training: bool = False, state: str = "") -> MissingPackage:
    """The error for a package that cannot be used. It says how to install it, in QGIS and on the command line."""
    state = state or tr("not installed")
    ticked = ("INSTALL", "TRAINING") if for_training else ("INSTALL",)
    options = " ".join(f"--{name}=true" for name in ticked)
    message = tr(
        "The Python package {package} is {state}. {check} with {ticked} ticked. On the command line: qgis_process run "
        "landsight:checkenvironment {options}",
        package=package,
        state=state,
        check=tr(CHECK),
        ticked=tr(" and ").join(ticked),
        options=options,
    )
    return MissingPackage(message, package, for_training)


def import_if_installed(package: str) -> ModuleType | None:
    """Imports a package, or returns None if it is absent. Raises UnfitSystem if no installation could work here."""
    if package in (*RUNTIME_PACKAGES, *TRAINING_PACKAGES):
        require_new_enough(load_runtime())
    try:
        return importlib.import_module(package)
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            return None
        if _REFUSED_BY_MACOS in str(error):
            raise UnfitSystem(
                tr(
                    "macOS does not let the signed Python of this QGIS load {package}. {macos_cure}",
                    package=package,
                    macos_cure=macos_cure(),
                )
            ) from None
        raise


def require(package: str, for_training: bool = False) -> ModuleType:
    """Imports a package, or raises an error that says whether it is absent or broken, and how to get it."""
    try:
        module = import_if_installed(package)
    except UnfitSystem:
        raise
    except Exception as error:  # Compiled packages fail in many ways: DLLs, numpy versions, missing symbols.
        raise missing(
            package, for_training, tr("installed but broken: {name}: {error}", name=type(error).__name__, error=error)
        ) from None
    if module is None:
        raise missing(package, for_training)
    return module


def require_training_packages() -> None:
    """Raises an error unless everything that training needs can be imported."""
    for package in (*TRAINING_PACKAGES, *RUNTIME_PACKAGES):
        require(package, for_training=True)
