"""Fits an NDVI rule to a reference, in one pass over the ground that they share."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Window
from ..labels.classmap import LOWEST_CLASS, UNMATCHED, ClassMap, listed, warn_of_unmatched
from ..labels.matching import for_learning
from ..labels.reference import Reference, labels_by_window
from ..labels.window_labels import WindowLabels, classes_of
from ..legend import Legend, for_new_map
from ..progress import SILENT, Progress
from ..runtime.engine import Workers, run_tasks
from .fitting import BINS, MAX_FITTED_CLASSES, best_rule, bin_of
from .job import NdviImage
from .ndvi import Rule


def fit_rule(
    image: NdviImage,
    reference: Reference,
    table: ClassMap | None = None,
    part: str = "all",
    progress: Progress = SILENT,
    workers: Workers | None = None,
) -> tuple[Rule, Legend, float]:
    """The best rule, the legend of its classes, and its mean IoU on the pixels that it was fitted to."""
    codes = reference.codes(progress.part(0, 0.2))
    class_map = for_learning(codes, table)
    for note in (*reference.notes, class_map.description):
        progress.info(note)
    warn_of_unmatched(class_map.codes_giving(UNMATCHED, codes.values), progress)
    classes = sorted(class_map.classes_of(codes.values))
    if len(classes) > MAX_FITTED_CLASSES:
        raise LandsightError(
            f"The reference has {len(classes)} classes ({listed(classes)}), and thresholds are fitted for at most "
            f"{MAX_FITTED_CLASSES}. Give a CLASS_MAP that groups its codes, say into 1 "
            "deciduous, 2 coniferous, 3 other."
        )
    windows = image.raster.windows_with_data(reference.area)
    tasks = labels_by_window(reference, windows, class_map, part)
    histogram = np.zeros((len(classes), BINS), np.int64)
    count = partial(_histogram, image, classes)
    for _, counts in run_tasks(count, tasks, progress.part(0.2, 1), workers, count=len(windows)):
        histogram += counts
    present = histogram.any(1)
    classes = np.array(classes, int)[present].tolist()
    if len(classes) < 2:
        raise LandsightError(
            f"Fitting needs two classes or more on the image's valid pixels, but the reference has: {listed(classes)} "
            f"(its codes: {listed(codes.values)}). Check FIELD and CLASS_MAP, or give THRESHOLDS."
        )
    rule, score = best_rule(histogram[present], classes)
    if not rule.thresholds:
        raise LandsightError("NDVI does not tell the reference's classes apart at all. Check RED_BAND and NIR_BAND.")
    return rule, for_new_map(classes, class_map.legend), score


def _histogram(image: NdviImage, classes: list[int], task: tuple[Window, WindowLabels]) -> np.ndarray:
    window, piece = task
    labels = classes_of(piece)
    counts = np.zeros(len(classes) * BINS, np.int64)
    if labels.max() >= LOWEST_CLASS:
        for rows, index in image.strips(window):
            known = (labels[rows] >= LOWEST_CLASS) & ~np.isnan(index)
            bins, found = bin_of(index[known]), labels[rows][known]
            for value in classes[1:]:
                bins += (found >= value) * np.int16(BINS)
            counts += np.bincount(bins, minlength=len(counts))
    return counts.reshape(len(classes), BINS)
