"""The child process that tries packages and the shipped model, so that a crash there is only a finding."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import IO

import numpy as np

from ..errors import Cancelled, LandsightError
from ..language import tr
from ..package import SHIPPED_MODEL
from ..progress import Progress
from ..runtime.engine import cores
from ..runtime.imports import import_if_installed
from ..runtime.messages import ReplyT, Request
from ..runtime.pythons import Python
from ..runtime.service import Handler, Service, serve

_TEST_IMAGE_SHAPE = (512, 512, 4)


@dataclass(frozen=True)
class PackageInfo:
    """What importing a package showed."""

    version: str  # empty if it is not installed
    devices: str = ""  # what it can compute on, for ONNX Runtime and PyTorch


@dataclass(frozen=True)
class TryPackage(Request[PackageInfo]):
    """Asks the child to import a package."""

    package: str


@dataclass(frozen=True)
class InferenceInfo:
    """What running the shipped model showed."""

    device: str
    fallback: str  # why the GPU was not used, if there is a reason to give
    megapixels_per_second: float


@dataclass(frozen=True)
class TryInference(Request[InferenceInfo]):
    """Asks the child to run the shipped model on this device."""

    device: str
    threads: int


@dataclass(frozen=True)
class Failure:
    """Stands in for the reply when the child raised an error or crashed."""

    problem: str


def probe(request: Request[ReplyT], folders: Sequence[Path] | None, progress: Progress) -> ReplyT | Failure:
    """The parent's side: runs one request in a fresh process, which looks for packages in `folders` first."""
    package = request.package if isinstance(request, TryPackage) else "onnxruntime"
    with Service("environment.probe", tr("test"), folders, (package,)) as service:
        try:
            return service.call(request, progress)
        except Cancelled:
            raise
        except LandsightError as error:
            return Failure(str(error))


def worker_python(progress: Progress, packages: tuple[str, ...] = ()) -> Python:
    """The Python that a worker which needs these packages gets. Raises UnfitSystem if none starts."""
    with Service("environment.probe", tr("test"), packages=packages) as service:
        return service.start(progress).python


def try_inference(folders: Sequence[Path] | None, progress: Progress) -> InferenceInfo | Failure:
    """Runs the shipped model on the best device that works, as a real run would."""
    best = probe(TryInference("auto", cores()), folders, progress)
    if not isinstance(best, Failure):
        return best
    on_cpu = probe(TryInference("cpu", cores()), folders, progress)
    if isinstance(on_cpu, Failure):
        return on_cpu
    return replace(on_cpu, fallback=tr("CUDA failed ({problem})", problem=best.problem))


def main(requests: IO[bytes], replies: IO[bytes]) -> None:
    """The child's entry point."""
    serve(requests, replies, Handler(TryPackage, _try_package), Handler(TryInference, _try_inference))


def _try_package(request: TryPackage, progress: Progress) -> PackageInfo:
    module = import_if_installed(request.package)
    if module is None:
        return PackageInfo(version="")
    devices = _devices(request.package, module)
    return PackageInfo(version=str(module.__version__), devices=devices)


def _devices(package: str, module: ModuleType) -> str:
    if package == "onnxruntime":
        return ", ".join(module.get_available_providers())
    if package == "torch":
        return f"CUDA: {module.cuda.get_device_name()}" if module.cuda.is_available() else "CPU"
    return ""


def _try_inference(request: TryInference, progress: Progress) -> InferenceInfo:
    from ..inference.network import Network
    from ..inference.signature import InputScaling

    network = Network(SHIPPED_MODEL, request.device, request.threads)
    pixels = np.random.default_rng(0).integers(0, 256, _TEST_IMAGE_SHAPE, np.uint8)
    bands = pixels.shape[2]
    network.configure(InputScaling("uint8", [1 / 255] * bands, [0.0] * bands), [pixels])
    network.label(pixels)  # The first run at a size is slow, so it is not timed.
    start = time.perf_counter()
    probabilities = network.scores([pixels])[0]
    rate = probabilities[0].size / 1e6 / (time.perf_counter() - start)
    if not np.allclose(probabilities.sum(0), 1, atol=0.01):
        raise ValueError(tr("the class probabilities do not add up to 1"))
    return InferenceInfo(device=network.device, fallback=network.fallback, megapixels_per_second=rate)
