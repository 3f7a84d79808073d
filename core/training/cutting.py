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
from ..inference.imagery import Imagery
from ..labels.classmap import LOWEST_CLASS, ClassMap
from ..labels.reference import Reference
from ..labels.window_labels import WindowLabels, classes_of
from ..progress import Progress
from ..runtime.engine import run_tasks
from .patches import Patch, PatchWriter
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


def cut_patches(scenes: list[Scene], classes: list[int], folder: Path, progress: Progress) -> np.ndarray:
    """Writes the patches of all scenes to `folder`, and returns the number of labelled pixels of each class.

    `classes` are the class values in rising order. A patch's labels are positions in that list.
    """
    plans = [(scene, _windows(scene)) for scene in scenes]
    first = scenes[0].imagery
    for scene in scenes:
        require_comparable(scene.imagery.grid.crs, scene.imagery.raster.name, first.grid.crs, first.raster.name)
    writer = PatchWriter(folder)
    counts = np.zeros(UNLABELLED + 1, np.int64)
    total_bytes = 0
    cut = partial(_cut_patch, np.array(classes))
    task_count = sum(len(windows) for _, windows in plans)
    for task, patch in run_tasks(cut, _tasks(plans), progress, count=task_count):
        if patch is None:
            continue
        total_bytes += patch.pixels.size + patch.labels.size
        if total_bytes > MAX_PATCH_BYTES:
            raise LandsightError(
                f"The labelled imagery is over the limit of {MAX_PATCH_BYTES // 10**9} GB. Use part of it."
            )
        writer.add(_with_shared_origin(patch, task.imagery.grid, shared=first.grid))
        counts += np.bincount(patch.labels.ravel(), minlength=len(counts))
    writer.finish()
    return counts[: len(classes)]


def _windows(scene: Scene) -> list[Window]:
    """Divides an image into windows of about equal size, and keeps those that a reference reaches."""
    grid = scene.imagery.grid
    height = divide_up(grid.height, divide_up(grid.height, PATCH_SIDE))
    width = divide_up(grid.width, divide_up(grid.width, PATCH_SIDE))
    areas = [reference.area for reference, _ in scene.references]
    return [window for window in split(grid.whole, height, width) if any(window.intersection(area) for area in areas)]


def _tasks(plans: list[tuple[Scene, list[Window]]]) -> Iterator[_Task]:
    for scene, windows in plans:
        by_reference = [reference.labels_in(windows, class_map) for reference, class_map in scene.references]
        for window, *labels in zip(windows, *by_reference, strict=True):
            yield _Task(scene.imagery, window, labels)


def _cut_patch(classes: np.ndarray, task: _Task) -> Patch | None:
    """The labelled part of a window, with some context. Returns None if no valid pixel has a label."""
    labels = _merged_labels(classes, task)
    if (labels == UNLABELLED).all():
        return None
    read = task.imagery.read(task.window)
    if read is None:
        return None
    pixels, valid = read
    if valid is not None:
        labels[~valid] = UNLABELLED
    labelled = labels != UNLABELLED
    if not labelled.any():
        return None
    rows = _span_with_context(labelled.any(axis=1))
    columns = _span_with_context(labelled.any(axis=0))
    origin = (task.window.top + rows.start, task.window.left + columns.start)
    return Patch(pixels[rows, columns], labels[rows, columns], origin)


def _merged_labels(classes: np.ndarray, task: _Task) -> np.ndarray:
    """The class index of each pixel of a window. A pixel on which two references disagree is left unlabelled."""
    labels = np.full(task.window.shape, UNLABELLED, np.uint8)
    disputed = np.zeros(task.window.shape, bool)
    for window_labels in task.labels:
        values = classes_of(window_labels)
        known = values >= LOWEST_CLASS
        index = np.searchsorted(classes, values).astype(np.uint8)
        disputed |= known & (labels != UNLABELLED) & (labels != index)
        np.copyto(labels, index, where=known)
    labels[disputed] = UNLABELLED
    return labels


def _span_with_context(has_labels: np.ndarray) -> slice:
    """The span from the first to the last row or column that has labels, widened at both ends."""
    positions = np.flatnonzero(has_labels)
    return slice(max(int(positions[0]) - _CONTEXT, 0), int(positions[-1]) + _CONTEXT)


def _with_shared_origin(patch: Patch, grid: Grid, shared: Grid) -> Patch:
    """Moves a patch's origin from its image's grid to the one that all images share."""
    top, left = patch.origin
    corner = np.column_stack(grid.to_world(np.array([left]), np.array([top])))
    [transformed] = transform_points(corner, grid.crs, shared.crs)
    # A point that the shared CRS cannot hold comes back infinite.
    x, y = np.nan_to_num(transformed, posinf=0)
    column, row = shared.to_pixels(x, y)
    return replace(patch, origin=(round(float(row)), round(float(column))))
