"""Opens ONNX Runtime sessions, and finds out which device they really got."""

from __future__ import annotations

import contextlib
import io
import os
import re
from pathlib import Path
from typing import Any

from ..errors import LandsightError
from ..language import tr
from ..runtime.imports import CHECK, require
from ..runtime.service import LANES

CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
# Tiles differ in size. So cuDNN does not time its algorithms for each size, and the arena grows only as needed.
_CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}
_LOG_ERRORS_ONLY = 3
_CUDA_FAILURE = re.compile(r"\b(CUDA|CUDNN|CUBLAS)\w* (failure|error)\b[^;]*")
_LONGEST_DETAIL = 400  # characters
_OUT_OF_MEMORY_SIGNS = (
    r"failed to allocate|out of memory|bad[_ ]alloc|ALLOC(ATION)?_FAILED|smaller than requested bytes"
)


class CudaUnavailable(LandsightError):
    """CUDA cannot be used. The text says why, as a clause to go into a longer message."""


def has_cuda() -> bool:
    """Whether the installed ONNX Runtime is a build with CUDA."""
    return CUDA in require("onnxruntime").get_available_providers()


def open_session(path: Path, device: str, threads: int, half: bool = False, memory: int | None = None) -> Any:
    """Loads a model on `device` (cpu or cuda). Raises `CudaUnavailable` rather than falling back.

    `half` says that the graph may be float16, for which CUDA prefers the channels last. `memory` is how many bytes of
    the card it may use.
    """
    runtime = require("onnxruntime")
    options = _options(runtime, threads)
    if device == "cpu":
        return _create(runtime, path, options)
    if not has_cuda():
        raise CudaUnavailable(tr("the installed ONNX Runtime is a build without CUDA"))
    cuda_options = dict(_CUDA_OPTIONS)
    if half:
        cuda_options["prefer_nhwc"] = "1"
    if memory:
        # Without a limit, Windows drivers spill into the computer's RAM, and the run crawls instead of failing.
        cuda_options["gpu_mem_limit"] = str(memory)
    return _create_on_cuda(runtime, path, options, cuda_options)


def profiling_session(path: Path, folder: Path) -> Any:
    """Loads a model on the CPU, with its graph as it is written. It records its runs in a file in `folder`."""
    runtime = require("onnxruntime")
    options = _options(runtime, threads=1)
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling = True
    options.profile_file_prefix = os.fspath(folder / "profile")
    return _create(runtime, path, options)


def _options(runtime: Any, threads: int) -> Any:
    options = runtime.SessionOptions()
    options.log_severity_level = _LOG_ERRORS_ONLY
    # Each lane's own thread computes too.
    options.intra_op_num_threads = max(threads - LANES + 1, 1)
    # Tiles differ in size, and a memory plan for each size would add up.
    options.enable_mem_pattern = False
    return options


def _create_on_cuda(runtime: Any, path: Path, options: Any, cuda_options: dict[str, str]) -> Any:
    # For some failures, ONNX Runtime prints the reason and carries on with the CPU. For others, it raises.
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            if hasattr(runtime, "preload_dlls"):
                runtime.preload_dlls()
            session = runtime.InferenceSession(os.fspath(path), options, [(CUDA, cuda_options), _CPU])
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise CudaUnavailable(tr("CUDA did not start ({reason})", reason=gist_of(str(error)))) from None
    if CUDA not in session.get_providers():
        detail = gist_of(printed.getvalue())
        reason = tr("CUDA did not start: the NVIDIA driver, or the CUDA and cuDNN libraries, are missing or too old")
        raise CudaUnavailable(f"{reason} ({detail})" if detail else reason)
    session.disable_fallback()
    return session


def gist_of(text: str) -> str:
    """The words of an error that name the cause. CUDA's come after hundreds of characters of C++.

    >>> gist_of("cuda_call.cc:121 onnxruntime::CudaCall CUDA failure 100: no CUDA-capable device is detected ; GPU=-1")
    'CUDA failure 100: no CUDA-capable device is detected'
    """
    text = " ".join(text.replace("*", "").split())
    found = _CUDA_FAILURE.search(text)
    return (found.group().strip() if found else text)[:_LONGEST_DETAIL]


def is_cuda_error(error: Exception) -> bool:
    """Whether an error from a run is a failure of CUDA, rather than of the model."""
    return bool(_CUDA_FAILURE.search(str(error)))


def _create(runtime: Any, path: Path, options: Any) -> Any:
    """Creates a session on the CPU, and turns a failure into a message with a remedy."""
    try:
        return runtime.InferenceSession(os.fspath(path), options, [_CPU])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        text = str(error)
        if re.search(r"IR version|opset", text, re.IGNORECASE):
            remedy = tr(
                "It needs a newer ONNX Runtime than {version}. {check} with INSTALL ticked.",
                version=runtime.__version__,
                check=tr(CHECK),
            )
        elif re.search(r"external|file_size|No such file|does not exist", text, re.IGNORECASE):
            remedy = tr("Its external weights file is missing: keep that file beside the model.")
        else:
            remedy = tr("Check that it is a complete ONNX file.")
        raise LandsightError(
            tr(
                "Cannot load the model {path}. {remedy} ONNX Runtime says: {text}",
                path=path.name,
                remedy=remedy,
                text=text,
            )
        ) from None


def is_out_of_memory(error: Exception) -> bool:
    """Whether an error from a run means that memory ran out. ONNX Runtime shows that only in its text."""
    return isinstance(error, MemoryError) or bool(re.search(_OUT_OF_MEMORY_SIGNS, str(error), re.IGNORECASE))
