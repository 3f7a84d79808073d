"""Cuts the labelled parts out of aligned images and references, and writes them as patches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..arithmetic import divide_up
from ..errors import LandsightError
from ..geo.grid import Grid, Window, split
from ..geo.ground import require_comparable, transform_points
from ..geo.labelled_ground import learnt_ground
from ..geo.learnt_ground import ground_in
from ..geo.scanline import Outlines, paint
from ..inference.imagery import Imagery
from ..labels.classmap import CONFLICT, LOWEST_CLASS, ClassMap
from ..labels.reference import Reference
from ..labels.window_labels import WindowLabels, classes_of
from ..language import tr
from ..progress import Progress
from ..runtime.engine import run_tasks
from .patches import HIDDEN, LEARNT, Patch, PatchWriter
from .recipe import UNLABELLED

# The longest side of a patch, in pixels.
PATCH_SIDE = 1024
MAX_PATCH_BYTES = 50 * 10**9
_CONTEXT = 160  # unlabelled pixels kept around the labels


@dataclass(frozen=True)
class Scene:
    """One image, with the references that overlap it and the class map of each."""

    imagery: Imagery
    references: list[tuple[Reference, ClassMap]]


@dataclass(frozen=True)
class _Task:
    """One window of an image, with what each reference says there."""

    imagery: Imagery
    window: Window
    labels: list[WindowLabels]
    learnt: Outlines  # the ground that the model to fine-tune has learnt from


def cut_patches(
    scenes: list[Scene], classes: list[int], earlier_ground: str, folder: Path, progress: Progress
) -> tuple[np.ndarray, str]:
    """Writes the patches of all scenes to `folder`. Returns the labelled pixels of each class, and the learnt ground.

    `classes` are the class values in rising order. A patch's labels are positions in that list. `earlier_ground` is
    the learnt ground of the model to fine-tune.
    """
    plans = [(scene, _windows(scene)) for scene in scenes]
    first = scenes[0].imagery
    for scene in scenes:
        require_comparable(scene.imagery.grid.crs, scene.imagery.raster.name, first.grid.crs, first.raster.name)
    writer = PatchWriter(folder)
    counts = np.zeros(UNLABELLED + 1, np.int64)

    def write_each() -> Iterator[tuple[Grid, np.ndarray]]:
        """Yields the grid and the labelled pixels of each patch that it has written."""
        total_bytes = 0
        cut = partial(_cut_patch, np.array(classes))
        task_count = sum(len(windows) for _, windows in plans)
        for task, patch in run_tasks(cut, _tasks(plans, earlier_ground), progress, count=task_count):
            if patch is None:
                continue
            total_bytes += patch.pixels.size + patch.labels.size
            if total_bytes > MAX_PATCH_BYTES:
                raise LandsightError(
                    tr(
                        "The labelled imagery is over the limit of {gigabytes} GB. Use part of it.",
                        gigabytes=MAX_PATCH_BYTES // 10**9,
                    )
                )
            grid = task.imagery.grid.cut(Window(*patch.origin, *patch.labels.shape))
            writer.add(_placed(patch, grid, shared=first.grid))
            counts[:] += np.bincount(patch.labels.ravel(), minlength=len(counts))
            yield grid, patch.labels != UNLABELLED

    ground = learnt_ground(write_each(), earlier_ground)
    writer.finish()
    return counts[: len(classes)], ground


def _windows(scene: Scene) -> list[Window]:
    """Divides an image into windows of about equal size, and keeps those that a reference reaches."""
    grid = scene.imagery.grid
    height = divide_up(grid.height, divide_up(grid.height, PATCH_SIDE))
    width = divide_up(grid.width, divide_up(grid.width, PATCH_SIDE))
    areas = [reference.area for reference, _ in scene.references]
    return [window for window in split(grid.whole, height, width) if any(window.intersection(area) for area in areas)]


def _tasks(plans: list[tuple[Scene, list[Window]]], earlier_ground: str) -> Iterator[_Task]:
    ground_by_crs = {crs: ground_in(earlier_ground, crs) for crs in {scene.imagery.grid.crs for scene, _ in plans}}
    for scene, windows in plans:
        learnt = Outlines.of(ground_by_crs[scene.imagery.grid.crs], scene.imagery.grid)
        by_reference = [reference.labels_in(windows, class_map) for reference, class_map in scene.references]
        for window, *labels in zip(windows, *by_reference, strict=True):
            yield _Task(scene.imagery, window, labels, learnt.near(window))


def _cut_patch(classes: np.ndarray, task: _Task) -> Patch | None:
    """The labelled part of a window, with some context. Returns None if no valid pixel has a label."""
    labels, is_hidden = _merged_labels(classes, task)
    if (labels == UNLABELLED).all():
        return None
    read = task.imagery.read(task.window)
    if read is None:
        return None
    pixels, valid = read
    if valid is not None:
        is_hidden |= ~valid & (labels != UNLABELLED)
        labels[~valid] = UNLABELLED
    labelled = labels != UNLABELLED
    if not labelled.any():
        return None
    rows = _span_with_context(labelled.any(axis=1))
    columns = _span_with_context(labelled.any(axis=0))
    origin = (task.window.top + rows.start, task.window.left + columns.start)
    spans = task.learnt.spans(task.window)
    is_learnt = labelled & (paint(spans, np.ones(len(spans.starts)), task.window, conflict=1) > 0)
    marks = (is_hidden * np.uint8(HIDDEN) | is_learnt * np.uint8(LEARNT))[rows, columns]
    return Patch(pixels[rows, columns], labels[rows, columns], origin, marks=marks if marks.any() else None)


def _merged_labels(classes: np.ndarray, task: _Task) -> tuple[np.ndarray, np.ndarray]:
    """The class index of each pixel of a window, and where labels disagree. Those pixels are left unlabelled."""
    labels = np.full(task.window.shape, UNLABELLED, np.uint8)
    disputed = np.zeros(task.window.shape, bool)
    for window_labels in task.labels:
        values = classes_of(window_labels)
        known = values >= LOWEST_CLASS
        index = np.searchsorted(classes, values).astype(np.uint8)
        disputed |= (values == CONFLICT) | (known & (labels != UNLABELLED) & (labels != index))
        np.copyto(labels, index, where=known)
    labels[disputed] = UNLABELLED
    return labels, disputed


def _span_with_context(has_labels: np.ndarray) -> slice:
    """The span from the first to the last row or column that has labels, widened at both ends."""
    positions = np.flatnonzero(has_labels)
    return slice(max(int(positions[0]) - _CONTEXT, 0), int(positions[-1]) + _CONTEXT)


def _placed(patch: Patch, grid: Grid, shared: Grid) -> Patch:
    """Gives a patch, whose own grid is `grid`, its place in the one that all images share."""
    # The first corner, and the corners a row below it and a column to its right.
    corners = np.column_stack(grid.to_world(np.array([0, 0, 1]), np.array([0, 1, 0])))
    # A point that the shared CRS cannot hold comes back infinite.
    x, y = np.nan_to_num(transform_points(corners, grid.crs, shared.crs), posinf=0).T
    columns, rows = shared.to_pixels(x, y)
    axes = np.concatenate([rows[1:] - rows[0], columns[1:] - columns[0]])
    return replace(patch, origin=(round(float(rows[0])), round(float(columns[0]))), axes=tuple(axes.tolist()))
