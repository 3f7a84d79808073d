"""Chooses what to ask pip for, from the graphics card, its driver and the platform."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from platform import machine

import numpy as np

from ..runtime.cards import TURING, Card

_REQUIREMENTS = {"shapely": "shapely>=2", "onnxruntime": "onnxruntime>=1.21", "torch": "torch>=2.5"}
_CUDA_PLATFORMS = ("linux-x86_64", "win-amd64")
# For each version of CUDA. ONNX Runtime 1.26 is the last that is built for CUDA 12.
_CUDA_RUNTIMES = {13: "onnxruntime-gpu[cuda,cudnn]>=1.21", 12: "onnxruntime-gpu[cuda,cudnn]>=1.21,<1.27"}
_CUDNN_BEFORE_TURING = "nvidia-cudnn-cu12<9.11"
# On Linux, PyTorch's usual package has CUDA 13 from 2.11 on. From 2.8 on, it lacks the cards before Volta.
_CUDA_12_TORCH = "torch>=2.5,<2.11"
_TORCH_BEFORE_VOLTA = "torch>=2.5,<2.8"
_VOLTA = 7.0
# The versions of glibc that the packages are built for.
_LINUX_TAGS = ("manylinux_2_28", "manylinux_2_27", "manylinux_2_26", "manylinux_2_25", "manylinux2014")
_MACOS_TAG = "macosx_14_0"  # pip adds the older ones by itself


def requirements_for(packages: Sequence[str], card: Card | None, platform: str = sysconfig.get_platform()) -> list[str]:
    """What to ask pip for. The last entry holds numpy at QGIS's version, so that pip picks packages built for it."""
    special = dict(_REQUIREMENTS)
    extras = []
    if card and card.cuda and platform in _CUDA_PLATFORMS:
        special["onnxruntime"] = _CUDA_RUNTIMES[card.cuda]
        if card.capability < TURING and "onnxruntime" in packages:
            extras.append(_CUDNN_BEFORE_TURING)
        if card.cuda < max(_CUDA_RUNTIMES) and platform.startswith("linux"):
            special["torch"] = _TORCH_BEFORE_VOLTA if card.capability < _VOLTA else _CUDA_12_TORCH
    return [*(special.get(package, package) for package in packages), *extras, f"numpy=={np.__version__}"]


def has_cuda_runtime(wheels: Path) -> bool:
    """Whether a folder of wheels holds ONNX Runtime's build with CUDA."""
    return any(wheels.glob("onnxruntime_gpu-*.whl"))


def download_command(packages: Sequence[str], card: Card | None, platform: str = sysconfig.get_platform()) -> str:
    """The command that, on another computer, fills a folder with the wheels that this one needs."""
    system, *_, processor = platform.split("-")
    if processor == "universal2":  # Python has code for both kinds of Mac, but a package has it for one.
        processor = machine()
    if system == "linux":
        tags = [f"{tag}_{processor}" for tag in _LINUX_TAGS]
    else:
        tags = [f"{_MACOS_TAG if system == 'macosx' else system}_{processor}"]
    options = [
        "--dest wheels --only-binary :all:",
        f"--python-version {sys.version_info.major}.{sys.version_info.minor}",
        *(f"--platform {tag}" for tag in tags),
    ]
    quoted = [f'"{requirement}"' for requirement in requirements_for(packages, card, platform)]
    return " ".join(["pip download", *options, *quoted])
