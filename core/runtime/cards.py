"""Finds the NVIDIA graphics card that CUDA would use, and which version of CUDA it can run."""

from __future__ import annotations

import os
import re
import shutil
import subprocess  # nosec B404 # NVIDIA's program nvidia-smi is the way to ask the driver without loading it.
from dataclasses import dataclass

from ..language import tr
from .children import NO_CONSOLE

# CUDA 13 and cuDNN 9.11 dropped the cards before Turing (GTX 16 and RTX 20), whose compute capability this is.
TURING = 7.5
# The lowest compute capability and driver for each version of CUDA, the newest first.
_CUDA_NEEDS = {13: (TURING, 580), 12: (6.0, 525)}
_FIELDS = ("name", "driver_version", "memory.total", "memory.free", "compute_cap")
_QUERY_SECONDS = 20
_MEBIBYTE = 2**20


@dataclass(frozen=True)
class Card:
    """An NVIDIA card. A number that its driver does not report is 0."""

    name: str
    driver: str
    memory: int  # bytes
    free_memory: int
    capability: float  # NVIDIA's number for the card's generation

    def __str__(self) -> str:
        return tr(
            "{name}, {memory:.0f} GB, driver {driver}", name=self.name, memory=self.memory / 2**30, driver=self.driver
        )

    @property
    def cuda(self) -> int | None:
        """The newest version of CUDA that both the card and its driver run. None if they run none that packages use.

        >>> Card("GTX 1080", "581.29", 2**33, 2**33, 6.1).cuda, Card("RTX 4060", "581.29", 2**33, 2**33, 8.9).cuda
        (12, 13)
        """
        for version, (capability, driver) in _CUDA_NEEDS.items():
            if self.capability >= capability and _number(self.driver) >= driver:
                return version
        return None

    @property
    def is_too_old(self) -> bool:
        """Whether no driver would make the card usable."""
        return 0 < self.capability < min(capability for capability, _ in _CUDA_NEEDS.values())


def find_card() -> Card | None:
    """The best card that CUDA is allowed to use, or None if the program nvidia-smi shows none."""
    # Drivers that are too old for any package do not know the last field.
    rows = _query(_FIELDS) or [[*row, ""] for row in _query(_FIELDS[:-1])]
    cards = [
        Card(name, driver, int(_number(memory) * _MEBIBYTE), int(_number(free) * _MEBIBYTE), _number(capability))
        for name, driver, memory, free, capability in rows
    ]
    first_visible = os.environ.get("CUDA_VISIBLE_DEVICES", "any").split(",")[0].strip()
    if first_visible in ("", "-1"):
        return None
    if first_visible.isdecimal():
        cards = cards[int(first_visible) :][:1]
    return max(cards, key=lambda card: (card.capability, card.memory), default=None)


def _query(fields: tuple[str, ...]) -> list[list[str]]:
    """These fields of each card. There are no rows if nvidia-smi is absent or fails."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    try:
        finished = subprocess.run(  # nosec B603 # The arguments are constants, and there is no shell.
            [program, f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_QUERY_SECONDS,
            check=True,
            creationflags=NO_CONSOLE,
        )
    except (OSError, subprocess.SubprocessError):
        return []
    rows = (line.rsplit(",", len(fields) - 1) for line in finished.stdout.splitlines())
    return [[cell.strip() for cell in row] for row in rows if len(row) == len(fields)]


def _number(text: str) -> float:
    """The number that a text starts with, such as 550.54 for a driver 550.54.15, or 0 for one such as [N/A]."""
    found = re.match(r"\d+(\.\d+)?", text)
    return float(found.group()) if found else 0.0
