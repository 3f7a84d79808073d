"""Parameters that `stands` and `changes` share."""

from __future__ import annotations

from ...core.inventory.options import DEFAULT_MINIMUM_HECTARES, DEFAULT_SMOOTHING, MAX_SMOOTHING
from .form import Form


def minimum_area(form: Form, help_text: str) -> None:
    """Adds MINIMUM_AREA, in hectares."""
    form.number("MINIMUM_AREA", "Minimum area (ha)", help_text, default=DEFAULT_MINIMUM_HECTARES, least=0.0)


def smoothing(form: Form) -> None:
    """Adds SMOOTHING, in pixels."""
    form.number(
        "SMOOTHING",
        "Smoothing (pixels)",
        "About how far a border may stray from the outline of the pixels. 1 removes their stairs, more gives simpler "
        "shapes, and 0 keeps the stairs. No polygon gains or loses area by it.",
        default=DEFAULT_SMOOTHING,
        least=0.0,
        most=MAX_SMOOTHING,
    )
