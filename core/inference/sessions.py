"""Opens ONNX Runtime sessions, and finds out which device they really got."""

from __future__ import annotations

import contextlib
import io
import os
import re
from pathlib import Path
from typing import Any

from ..errors import LandsightError
from ..runtime.imports import CHECK, require
from ..runtime.service import LANES

CUDA = "CUDAExecutionProvider"
# Tiles differ in size. So cuDNN does not time its algorithms for each size, and the arena grows only as needed.
_CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}
_LOG_ERRORS_ONLY = 3
_OUT_OF_MEMORY_SIGNS = r"failed to allocate|out of memory|bad[_ ]alloc|ALLOC_FAILED|smaller than requested bytes"


class CudaUnavailable(LandsightError):
    """CUDA cannot be used. The text says why, as a clause to go into a longer message."""


def open_session(path: Path, device: str, threads: int, half: bool = False) -> Any:
    """Loads a model on `device` (cpu or cuda). Raises `CudaUnavailable` rather than falling back.

    `half` says that the graph may be float16, for which CUDA prefers the channels last.
    """
    runtime = require("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level = _LOG_ERRORS_ONLY
    # Each lane's own thread computes too.
    options.intra_op_num_threads = max(threads - LANES + 1, 1)
    # Tiles differ in size, and a memory plan for each size would add up.
    options.enable_mem_pattern = False
    if device == "cpu":
        return _create(runtime, path, options, ["CPUExecutionProvider"])
    return _create_on_cuda(runtime, path, options, half)


def _create_on_cuda(runtime: Any, path: Path, options: Any, half: bool) -> Any:
    if CUDA not in runtime.get_available_providers():
        raise CudaUnavailable("the installed ONNX Runtime is a build without CUDA")
    # ONNX Runtime prints why CUDA failed, and carries on with the CPU.
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if hasattr(runtime, "preload_dlls"):
            runtime.preload_dlls()
        cuda_options = dict(_CUDA_OPTIONS)
        if half:
            cuda_options["prefer_nhwc"] = "1"
        session = _create(runtime, path, options, [(CUDA, cuda_options), "CPUExecutionProvider"])
    if CUDA not in session.get_providers():
        detail = " ".join(printed.getvalue().replace("*", "").split())[:400]
        reason = "the CUDA provider did not start: the NVIDIA driver, or the CUDA and cuDNN libraries, are missing"
        raise CudaUnavailable(f"{reason} ({detail})" if detail else reason)
    session.disable_fallback()
    return session


def _create(runtime: Any, path: Path, options: Any, providers: list[Any]) -> Any:
    """Creates the session, and turns a failure into a message with a remedy."""
    try:
        return runtime.InferenceSession(os.fspath(path), options, providers)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        text = str(error)
        if re.search(r"IR version|opset", text, re.IGNORECASE):
            remedy = f"It needs a newer ONNX Runtime than {runtime.__version__}. {CHECK} with INSTALL ticked."
        elif re.search(r"external|file_size|No such file|does not exist", text, re.IGNORECASE):
            remedy = "Its external weights file is missing: keep that file beside the model."
        else:
            remedy = "Check that it is a complete ONNX file."
        raise LandsightError(f"Cannot load the model {path.name}. {remedy} ONNX Runtime says: {text}") from None


def is_out_of_memory(error: Exception) -> bool:
    """Whether an error from a run means that memory ran out. ONNX Runtime shows that only in its text."""
    return isinstance(error, MemoryError) or bool(re.search(_OUT_OF_MEMORY_SIGNS, str(error), re.IGNORECASE))
