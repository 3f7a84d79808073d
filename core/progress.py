"""How long work reports back and learns that it should stop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from .errors import Cancelled


def _ignore(_: object) -> None:
    pass


@dataclass(frozen=True)
class Progress:
    """The callbacks of a run: messages for its log, a line of status, the fraction done, and whether to stop."""

    info: Callable[[str], None] = _ignore
    warn: Callable[[str], None] = _ignore
    status: Callable[[str], None] = _ignore
    on_fraction: Callable[[float], None] = _ignore
    is_cancelled: Callable[[], bool] = lambda: False

    def check(self) -> None:
        """Raises Cancelled if the user has asked to stop."""
        if self.is_cancelled():
            raise Cancelled

    def report(self, fraction: float) -> None:
        """Reports the fraction done, from 0 to 1, and raises Cancelled if the user has asked to stop."""
        self.on_fraction(fraction)
        self.check()

    def quiet(self) -> Progress:
        """The progress for a step that can be cancelled, but reports nothing."""
        return Progress(is_cancelled=self.is_cancelled)

    def part(self, start: float, end: float) -> Progress:
        """The progress for a step that fills the fractions from `start` to `end` of the whole."""
        return replace(self, on_fraction=lambda fraction: self.on_fraction(start + fraction * (end - start)))


SILENT = Progress()
