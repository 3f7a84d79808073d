"""The child process that tries packages and the shipped model, so that a crash there is only a finding."""

from __future__ import annotations

import importlib
import time
from typing import IO

import numpy as np

from ..package import SHIPPED_MODEL
from ..progress import Progress
from ..runtime.service import Reply, serve
from ..runtime.subprocesses import Message


def main(requests: IO[bytes], replies: IO[bytes]) -> None:
    serve(requests, replies, {"package": _package, "inference": _inference})


def _package(given: Message, _: list[np.ndarray], progress: Progress) -> Reply:
    try:
        module = importlib.import_module(given["package"])
    except ModuleNotFoundError as error:
        if error.name == given["package"]:
            return {"version": ""}, []
        raise
    detail = ""
    if given["package"] == "onnxruntime":
        detail = ", ".join(module.get_available_providers())
    if given["package"] == "torch":
        detail = f"CUDA: {module.cuda.get_device_name()}" if module.cuda.is_available() else "CPU"
    return {"version": str(module.__version__), "detail": detail}, []


def _inference(given: Message, _: list[np.ndarray], progress: Progress) -> Reply:
    from ..inference.network import Network
    from ..inference.signature import InputScaling

    network = Network(SHIPPED_MODEL, "auto", given["threads"])
    pixels = np.random.default_rng(0).integers(0, 256, (512, 512, 4), np.uint8)
    network.configure(InputScaling("uint8", [1 / 255] * 4, [0.0] * 4), [pixels])
    network.label(pixels)
    start = time.perf_counter()
    scores = network.scores([pixels])[0]
    rate = scores[0].size / 1e6 / (time.perf_counter() - start)
    if not np.allclose(scores.sum(0), 1, atol=0.01):
        raise ValueError("the class probabilities do not add up to 1")
    return {"device": network.device, "fallback": network.fallback, "rate": rate}, []
