"""The check that a fast variant must pass against float32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

REQUIRED = 0.99
# Pixels whose best two probabilities are closer than this are toss-ups, which any rounding can turn.
TOSS_UP = 0.1
# Of a class's pixels, toss-ups included, so that an unsure class cannot vanish either.
REQUIRED_WITH_TOSS_UPS = 0.9
# A few stray pixels of a class say nothing either way.
FORGIVEN_PIXELS = 25
# Toss-ups turn together, by the cell of a coarse network. Never more than half of a class is forgiven so.
FORGIVEN_TOSS_UPS = 16 * 16


@dataclass(frozen=True)
class Agreement:
    overall: float
    by_channel: dict[int, float]  # over all the pixels that float32 gives to the class
    passed: bool

    def __str__(self) -> str:
        return f"{self.overall:.2%} of sample pixels agree; {min(self.by_channel.values()):.2%} in the worst class"


def compare(exact: Sequence[np.ndarray], fast: Sequence[np.ndarray], odds: Sequence[np.ndarray] | None) -> Agreement:
    """For labels chip by chip, with float32's (classes, rows, columns) probabilities where the model has them."""
    truth, other = (np.concatenate([labels.ravel() for labels in chips]) for chips in (exact, fast))
    differs = truth != other
    clear = np.ones(differs.sum(), bool)
    if odds is not None:
        disputed = np.concatenate([p[:, a != b] for p, a, b in zip(odds, exact, fast, strict=True)], 1)
        ranked = np.sort(disputed, 0)
        clear = ranked[-1] - ranked[-2] >= TOSS_UP
    sizes, lost = np.bincount(truth, minlength=256), np.bincount(truth[differs], minlength=256)
    clearly_lost = np.bincount(truth[differs][clear], minlength=256)
    forgiven = np.clip(sizes / 2, FORGIVEN_PIXELS, FORGIVEN_TOSS_UPS)
    passed = (
        differs.mean() <= 1 - REQUIRED
        and (clearly_lost <= np.maximum((1 - REQUIRED) * sizes, FORGIVEN_PIXELS)).all()
        and (lost <= np.maximum((1 - REQUIRED_WITH_TOSS_UPS) * sizes, forgiven)).all()
    )
    by_channel = {int(channel): float(1 - lost[channel] / sizes[channel]) for channel in np.flatnonzero(sizes)}
    return Agreement(float(1 - differs.mean()), by_channel, bool(passed))
