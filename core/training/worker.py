"""The child process that trains. It imports PyTorch only after checking for it, so that a lack is explained."""

from __future__ import annotations

import errno
from pathlib import Path
from typing import IO

from ..errors import LandsightError
from ..language import tr
from ..progress import Progress
from ..runtime.cards import find_card
from ..runtime.imports import require_training_packages
from ..runtime.service import Handler, serve
from .messages import Download, Prepare, Prepared, Train, TrainingResult
from .recipe import ARCHITECTURES


def main(requests: IO[bytes], replies: IO[bytes]) -> None:
    """The child's entry point."""
    serve(requests, replies, Handler(Prepare, prepare), Handler(Download, download), Handler(Train, _train))


def prepare(request: Prepare, progress: Progress) -> Prepared:
    """Checks the packages, chooses the device and reads the starting model's metadata."""
    require_training_packages()
    device = _choose_device(request.device, progress)
    return Prepared(device=device, start_metadata=_checked_metadata(request.start) if request.start else {})


def _checked_metadata(path: Path) -> dict[str, str]:
    import onnx

    from .fine_tuning import require_own_weights

    require_own_weights(path)
    model = onnx.load(str(path), load_external_data=False)
    return {entry.key: entry.value for entry in model.metadata_props}


def _choose_device(wanted: str, progress: Progress) -> str:
    if wanted == "cpu":
        return "cpu"
    why = _why_no_cuda()
    if not why:
        return "cuda"
    if wanted == "cuda":
        raise LandsightError(
            tr("DEVICE=cuda, but {why}. Run Landsight > Check environment, or use DEVICE=auto or cpu.", why=why)
        )
    card = find_card()
    if card and not card.is_too_old:
        progress.warn(
            tr("Training on the CPU, because {why}. To use the GPU, run Landsight > Check environment.", why=why)
        )
    return "cpu"


def _why_no_cuda() -> str:
    """Tries a step of training on the GPU. Returns why it failed, or empty text if it worked."""
    import torch

    if not torch.cuda.is_available():
        return (
            tr("PyTorch finds no NVIDIA GPU")
            if torch.version.cuda
            else tr("the installed PyTorch is a build without CUDA")
        )
    # A card may be listed, and yet be too old for this build, be full, or lack cuDNN.
    try:
        layer = torch.nn.Conv2d(8, 8, kernel_size=3).to("cuda", torch.float16)
        layer(torch.ones(1, 8, 8, 8, device="cuda", dtype=torch.float16)).relu().sum().backward()
        torch.cuda.synchronize()
    except Exception as error:  # PyTorch has several kinds of error for this.
        first_line = str(error).strip().partition("\n")[0]
        return tr("CUDA did not start ({reason})", reason=first_line)
    return ""


def download(request: Download, progress: Progress) -> None:
    """Brings the ImageNet weights into the cache in which the network will look for them."""
    from timm.models import load_state_dict_from_hf

    progress.status(tr("Getting the ImageNet weights"))
    try:
        load_state_dict_from_hf(f"timm/{ARCHITECTURES[request.architecture].imagenet_weights}")
    except Exception as error:  # The hub's client has many kinds of error.
        problem = tr(
            "Cannot get the ImageNet weights from huggingface.co ({error}). Connect to the internet once", error=error
        )
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            problem = tr(
                "Cannot store the ImageNet weights ({error}). Make room for them in a folder that you may write",
                error=error,
            )
        raise LandsightError(
            tr(
                "{problem}, fine-tune a model instead (FROM_SHIPPED or START_FROM), or untick PRETRAINED.",
                problem=problem,
            )
        ) from None


def _train(request: Train, progress: Progress) -> TrainingResult:
    from .pipeline import train_and_export

    return train_and_export(request, progress)
