"""Scores a network on the held-out blocks, and sets how readily it calls each class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ..accuracy.matrix import score
from ..arithmetic import cross_table
from .networks import DeepLab
from .patches import Patch, PatchBlock
from .recipe import UNLABELLED

CONTEXT = 32
# Few and small, so that they cannot fit the noise of a small validation set.
_OFFSETS = (0.0, -0.5, 0.5, -1.0, 1.0)
_MOST_SCORES = 4_000_000


@torch.no_grad()
def predict(
    network: DeepLab, patches: list[Patch], pieces: Sequence[PatchBlock]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Pixels, labels and (rows, columns, classes) logits of each piece."""
    for piece in pieces:
        patch = patches[piece.patch]
        top, left = (max(span.start - CONTEXT, 0) for span in (piece.rows, piece.columns))
        context = patch.pixels[top : piece.rows.stop + CONTEXT, left : piece.columns.stop + CONTEXT]
        logits = network(torch.from_numpy(context.copy())[None].to(network.mean.device).permute(0, 3, 1, 2) / 255)
        inner = logits[
            0, :, piece.rows.start - top : piece.rows.stop - top, piece.columns.start - left : piece.columns.stop - left
        ]
        yield (
            patch.pixels[piece.rows, piece.columns],
            patch.labels[piece.rows, piece.columns],
            inner.permute(1, 2, 0).cpu().numpy(),
        )


def _labelled(
    network: DeepLab, patches: list[Patch], pieces: Sequence[PatchBlock]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return (
        (logits[labels != UNLABELLED], labels[labels != UNLABELLED])
        for _, labels, logits in predict(network, patches, pieces)
    )


def _counts(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return cross_table(logits.argmax(1), labels, (logits.shape[1], logits.shape[1]))


def validation_counts(network: DeepLab, patches: list[Patch], pieces: Sequence[PatchBlock]) -> np.ndarray:
    """Rows are predicted classes, and columns labelled ones."""
    return np.asarray(sum(_counts(*pair) for pair in _labelled(network, patches, pieces)))


def mean_iou(counts: np.ndarray) -> float:
    """Over the labelled classes only, so that every state is scored on the same set."""
    return float(score(counts).iou[counts.sum(0) > 0].mean())


def balance(network: DeepLab, patches: list[Patch], pieces: Sequence[PatchBlock]) -> None:
    """Training sees rare classes far more often than they occur, so the network calls them too readily.

    This shifts each class's bias, rarest first, to whichever offset scores best.
    """
    sizes = np.sum([piece.counts for piece in pieces], 0)
    every = -(-int(sizes.sum()) * len(sizes) // _MOST_SCORES)
    pairs = [(logits[::every].copy(), labels[::every]) for logits, labels in _labelled(network, patches, pieces)]
    logits, labels = map(np.concatenate, zip(*pairs, strict=True))
    for index in [index for index in np.argsort(sizes)[:-1] if sizes[index]][:16]:
        shifts = [offset * (np.arange(len(sizes)) == index) for offset in _OFFSETS]
        best = shifts[int(np.argmax([mean_iou(_counts(logits + shift, labels)) for shift in shifts]))]
        logits = logits + best
        network.classifier.bias.data[index] += float(best[index])
