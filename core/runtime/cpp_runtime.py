"""Gives a worker on Windows a Visual C++ runtime that is new enough for ONNX Runtime and PyTorch.

OSGeo4W's `bin` folder holds an older one, which Windows would choose, and with which both crash. Windows uses a DLL
that is already loaded before it searches for one of that name, so a worker loads the newest that it finds first.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..errors import UnfitSystem
from ..language import tr

# Code built with Visual Studio 17.10 or later crashes on its first lock with an older runtime.
OLDEST = (14, 40)
_LIBRARY = "msvcp140.dll"
# The parts of the runtime, each after those that it needs.
_PARTS = ("vcruntime140_1.dll", _LIBRARY, "msvcp140_1.dll", "msvcp140_2.dll", "msvcp140_atomic_wait.dll")
# A DLL's version record starts with this signature and the record's own version. The minor and major numbers follow.
_VERSION_RECORD = struct.pack("<II", 0xFEEF04BD, 0x10000)
_PE_HEADER_POINTER = 0x3C
_X64_HEADER = b"PE\0\0\x64\x86"
_LONGEST_PATH = 32768


@dataclass(frozen=True)
class CppRuntime:
    """One copy of the Visual C++ runtime."""

    version: tuple[int, int]
    folder: Path

    def __str__(self) -> str:
        return f"{self.version[0]}.{self.version[1]} ({self.folder})"


def newest_runtime() -> CppRuntime | None:
    """The newest runtime beside Python, in Windows's own folder or on the PATH."""
    folders = [
        Path(sys.executable).parent,
        Path(sys.base_prefix),
        Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32"),
        *map(Path, os.get_exec_path()),
    ]
    found = (_runtime_in(folder) for folder in dict.fromkeys(folders) if folder.is_absolute())
    return max(filter(None, found), key=lambda runtime: runtime.version, default=None)


@cache
def load_runtime() -> CppRuntime | None:
    """Loads the newest runtime, unless the process has one already. Returns the one in use; None outside Windows."""
    if sys.platform != "win32":
        return None
    if _loaded_folder() is None and (newest := newest_runtime()):
        for part in _PARTS:
            with suppress(OSError):  # Older runtimes have fewer parts.
                ctypes.WinDLL(str(newest.folder / part))
    folder = _loaded_folder()
    return _runtime_in(folder) if folder else None


def is_new_enough(runtime: CppRuntime | None) -> bool:
    """Whether ONNX Runtime and PyTorch can run with this runtime. Outside Windows they need none."""
    return sys.platform != "win32" or (runtime is not None and runtime.version >= OLDEST)


def require_new_enough(runtime: CppRuntime | None) -> None:
    """Raises an error that names the redistributable, if the runtime is too old."""
    if not is_new_enough(runtime):
        raise UnfitSystem(
            tr(
                "ONNX Runtime and PyTorch need the Visual C++ runtime {major}.{minor} or later, and Landsight found "
                "{runtime}. Install the latest Microsoft Visual C++ Redistributable (vc_redist.x64.exe) from "
                "Microsoft's website, and try again.",
                major=OLDEST[0],
                minor=OLDEST[1],
                runtime=runtime or tr("none"),
            )
        )


def _runtime_in(folder: Path) -> CppRuntime | None:
    """The 64-bit runtime in a folder, if it holds one."""
    try:
        content = (folder / _LIBRARY).read_bytes()
        [header] = struct.unpack_from("<I", content, _PE_HEADER_POINTER)
        minor, major = struct.unpack_from("<HH", content, content.index(_VERSION_RECORD) + len(_VERSION_RECORD))
    except (OSError, ValueError, struct.error):
        return None
    return CppRuntime((major, minor), folder) if content.startswith(_X64_HEADER, header) else None


def _loaded_folder() -> Path | None:
    """The folder of the runtime that this process has loaded, if any."""
    if sys.platform != "win32":
        return None
    kernel = ctypes.WinDLL("kernel32")
    kernel.GetModuleHandleW.restype = ctypes.c_void_p
    handle = kernel.GetModuleHandleW(_LIBRARY)
    if not handle:
        return None
    path = ctypes.create_unicode_buffer(_LONGEST_PATH)
    kernel.GetModuleFileNameW(ctypes.c_void_p(handle), path, len(path))
    return Path(path.value).parent
