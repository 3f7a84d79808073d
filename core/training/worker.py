"""The child process that trains. It imports PyTorch only after checking for it, so that a lack is explained."""

from __future__ import annotations

from typing import IO

from ..errors import LandsightError
from ..progress import Progress
from ..runtime.imports import require_training_packages
from ..runtime.service import Handler, serve
from .messages import Prepare, Prepared, Train, TrainingResult


def main(requests: IO[bytes], replies: IO[bytes]) -> None:
    """The child's entry point."""
    serve(requests, replies, Handler(Prepare, prepare), Handler(Train, _train))


def prepare(request: Prepare, progress: Progress) -> Prepared:
    """Checks the packages, chooses the device and reads the starting model's metadata."""
    require_training_packages()
    import onnx

    device = _choose_device(request.device, progress)
    metadata = {}
    if request.start:
        model = onnx.load(str(request.start), load_external_data=False)
        metadata = {entry.key: entry.value for entry in model.metadata_props}
    return Prepared(device=device, start_metadata=metadata)


def _choose_device(wanted: str, progress: Progress) -> str:
    import torch

    if wanted == "cpu":
        return "cpu"
    if torch.cuda.is_available():
        return "cuda"
    why = "PyTorch finds no NVIDIA GPU" if torch.version.cuda else "the installed PyTorch is a build without CUDA"
    if wanted == "cuda":
        raise LandsightError(f"DEVICE=cuda, but {why}. Run Landsight > Check environment, or use DEVICE=auto or cpu.")
    progress.warn(f"Training on the CPU, because {why}.")
    return "cpu"


def _train(request: Train, progress: Progress) -> TrainingResult:
    from .pipeline import train_and_export

    return train_and_export(request, progress)
