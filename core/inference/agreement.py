"""The check that a fast variant must pass against float32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..language import tr

# The share of pixels that must keep their label: of all pixels, and of each class if toss-ups are let off.
REQUIRED = 0.99
# Pixels whose best two probabilities are closer than this are toss-ups, which any rounding can turn.
TOSS_UP = 0.1
# The share of a class's pixels that must stay, toss-ups included, so that an unsure class cannot vanish either.
REQUIRED_WITH_TOSS_UPS = 0.9
# A few stray pixels of a class say nothing either way.
FORGIVEN_PIXELS = 25
# A coarse network decides a cell of 16 x 16 pixels at once, so that many toss-ups can turn together.
# Never more than half of a class is forgiven on this ground.
FORGIVEN_TOSS_UPS = 16 * 16


@dataclass(frozen=True)
class Agreement:
    """The shares of sample pixels to which a variant gives the same label as float32."""

    overall: float
    by_channel: dict[int, float]  # over all the pixels that float32 gives to the class
    passed: bool

    def __str__(self) -> str:
        return tr(
            "{overall:.2%} of sample pixels agree; {worst:.2%} in the worst class",
            overall=self.overall,
            worst=min(self.by_channel.values()),
        )


def compare(
    exact: Sequence[np.ndarray], fast: Sequence[np.ndarray], probabilities: Sequence[np.ndarray] | None
) -> Agreement:
    """Checks a variant's (rows, columns) labels against float32's, chip by chip.

    `probabilities` are float32's, as (classes, rows, columns). Without them, no pixel counts as a toss-up.

    >>> exact = np.repeat([0, 1], 100)
    >>> found = compare([exact], [np.repeat([0, 1], [150, 50])], None)
    >>> found.overall, found.by_channel, found.passed
    (0.75, {0: 1.0, 1: 0.5}, False)
    """
    truth = np.concatenate([labels.ravel() for labels in exact])
    differs = truth != np.concatenate([labels.ravel() for labels in fast])
    lost_labels = truth[differs]
    clearly_lost_labels = lost_labels
    if probabilities is not None:
        clearly_lost_labels = lost_labels[_margins_where_different(exact, fast, probabilities) >= TOSS_UP]

    # Pixels of each class.
    sizes = np.bincount(truth, minlength=256)
    lost = np.bincount(lost_labels, minlength=256)
    clearly_lost = np.bincount(clearly_lost_labels, minlength=256)
    may_clearly_lose = np.maximum((1 - REQUIRED) * sizes, FORGIVEN_PIXELS)
    forgiven = np.clip(sizes / 2, FORGIVEN_PIXELS, FORGIVEN_TOSS_UPS)
    may_lose = np.maximum((1 - REQUIRED_WITH_TOSS_UPS) * sizes, forgiven)

    passed = differs.mean() <= 1 - REQUIRED and (clearly_lost <= may_clearly_lose).all() and (lost <= may_lose).all()
    by_channel = {int(channel): float(1 - lost[channel] / sizes[channel]) for channel in np.flatnonzero(sizes)}
    return Agreement(overall=float(1 - differs.mean()), by_channel=by_channel, passed=bool(passed))


def _margins_where_different(
    exact: Sequence[np.ndarray], fast: Sequence[np.ndarray], probabilities: Sequence[np.ndarray]
) -> np.ndarray:
    """The gap between the best two probabilities at each pixel whose labels differ."""
    disputed = [
        chip[:, exact_labels != fast_labels]
        for chip, exact_labels, fast_labels in zip(probabilities, exact, fast, strict=True)
    ]
    ranked = np.sort(np.concatenate(disputed, 1), 0)
    return np.asarray(ranked[-1] - ranked[-2])
