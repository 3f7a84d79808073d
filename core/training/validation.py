"""Scores a network on the held-out blocks, and sets how readily it calls each class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ..accuracy.matrix import score
from ..arithmetic import cross_table, divide_up
from .networks import DeepLab
from .patches import Patch, PatchBlock, pixels_per_class
from .recipe import UNLABELLED

# The network sees this many pixels around a block.
CONTEXT = 32
# The shifts of a class's bias that `balance` tries. They are few and small, so that they cannot fit the noise of a
# small validation set. Zero comes first, so that it wins a tie.
_BIAS_OFFSETS = (0.0, -0.5, 0.5, -1.0, 1.0)
# These two limit the memory and the time that `balance` takes.
_MAX_LOGITS = 4_000_000
_MAX_BALANCED_CLASSES = 16
# `answers_by_class` looks at about this many blocks.
_PROBED_BLOCKS = 24


@torch.no_grad()
def predict(
    network: DeepLab, patches: list[Patch], blocks: Sequence[PatchBlock]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Runs the network on each block. Yields its pixels, its labels and its logits (rows, columns, classes)."""
    for block in blocks:
        patch, rows, columns = patches[block.patch], block.rows, block.columns
        top = max(rows.start - CONTEXT, 0)
        left = max(columns.start - CONTEXT, 0)
        with_context = patch.pixels[top : rows.stop + CONTEXT, left : columns.stop + CONTEXT]
        batch = torch.from_numpy(with_context.copy())[None].to(network.mean.device)
        logits = network(batch.permute(0, 3, 1, 2) / 255)
        inner = logits[0, :, rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
        yield patch.pixels[rows, columns], patch.labels[rows, columns], inner.permute(1, 2, 0).cpu().numpy()


def _labelled_logits(
    network: DeepLab, patches: list[Patch], blocks: Sequence[PatchBlock]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the logits (pixels, classes) and the labels (pixels) of each block's labelled pixels."""
    for _, labels, logits in predict(network, patches, blocks):
        labelled = labels != UNLABELLED
        yield logits[labelled], labels[labelled]


def _error_matrix(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    classes = logits.shape[1]
    return cross_table(logits.argmax(1), labels, (classes, classes))


def validation_counts(network: DeepLab, patches: list[Patch], blocks: Sequence[PatchBlock]) -> np.ndarray:
    """The error matrix of the blocks, in pixels. Rows are predicted classes, and columns labelled ones."""
    matrices = (_error_matrix(logits, labels) for logits, labels in _labelled_logits(network, patches, blocks))
    return np.asarray(sum(matrices))


def answers_by_class(network: DeepLab, patches: list[Patch], blocks: Sequence[PatchBlock]) -> np.ndarray:
    """Counts what a network with other classes calls a sample of each labelled class, as (labelled, predicted)."""
    counts = np.array([block.counts for block in blocks])
    classes = counts.shape[1]
    richest = np.unique(np.argsort(-counts, axis=0, kind="stable")[: divide_up(_PROBED_BLOCKS, classes)])
    shape = (classes, network.classifier.out_channels)
    sample = _labelled_logits(network, patches, [blocks[index] for index in richest])
    return np.asarray(sum(cross_table(labels, logits.argmax(1), shape) for logits, labels in sample))


def mean_iou(counts: np.ndarray) -> float:
    """The mean IoU of an error matrix over the labelled classes only, so that every step is scored on the same set.

    >>> mean_iou(np.array([[3, 0], [1, 0]]))
    0.75
    """
    is_labelled = counts.sum(0) > 0
    return float(score(counts).iou[is_labelled].mean())


def balance(network: DeepLab, patches: list[Patch], blocks: Sequence[PatchBlock]) -> None:
    """Shifts the bias of each class, rarest first, by whichever offset scores best on the blocks.

    Training sees rare classes far more often than they occur, so the network calls them too readily.
    """
    classes = network.classifier.out_channels
    sizes = pixels_per_class(blocks, classes)
    logits, labels = _sample_logits(network, patches, blocks, every=divide_up(int(sizes.sum()) * classes, _MAX_LOGITS))
    # Only differences between biases matter, so the commonest class keeps its own.
    rarest_first = [index for index in np.argsort(sizes)[:-1] if sizes[index]]
    for index in rarest_first[:_MAX_BALANCED_CLASSES]:
        shifts = np.zeros((len(_BIAS_OFFSETS), classes))
        shifts[:, index] = _BIAS_OFFSETS
        scores = [mean_iou(_error_matrix(logits + shift, labels)) for shift in shifts]
        best = shifts[np.argmax(scores)]
        logits = logits + best
        network.classifier.bias.data[index] += float(best[index])


def _sample_logits(
    network: DeepLab, patches: list[Patch], blocks: Sequence[PatchBlock], every: int
) -> tuple[np.ndarray, np.ndarray]:
    """The logits and the labels of one in `every` labelled pixels, from all blocks together."""
    kept_logits, kept_labels = [], []
    for logits, labels in _labelled_logits(network, patches, blocks):
        kept_logits.append(logits[::every].copy())  # A view would keep the whole block in memory.
        kept_labels.append(labels[::every])
    return np.concatenate(kept_logits), np.concatenate(kept_labels)
