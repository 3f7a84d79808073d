"""Fits an NDVI rule to a reference, in one pass over the ground that they share."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Window
from ..labels.classmap import LOWEST_CLASS, UNMATCHED, ClassMap, listed, warn_of_unmatched
from ..labels.matching import Codes, as_forest_or_not, for_learning, pairing_sentence
from ..labels.reference import Reference, labels_by_window
from ..labels.window_labels import WindowLabels, classes_of
from ..language import tr
from ..legend import Legend, for_new_map
from ..progress import SILENT, Progress
from ..runtime.engine import Workers, run_tasks
from .fitting import BINS, MAX_FITTED_CLASSES, best_rule, bin_of
from .job import NdviImage
from .ndvi import Rule

_CODES_SHARE = 0.2  # the part of the progress bar for finding the reference's codes


def fit_rule(
    image: NdviImage,
    reference: Reference,
    table: ClassMap | None = None,
    part: str = "all",
    progress: Progress = SILENT,
    workers: Workers | None = None,
) -> tuple[Rule, Legend, float]:
    """Finds the best rule, the legend of its classes, and its mean IoU on the pixels that it was fitted to.

    `table` is the user's class map, if there is one. `part` is 'all', or one half of the ground: 'fitting' or
    'scoring'.
    """
    codes = reference.codes(progress.part(0, _CODES_SHARE))
    class_map = for_fitting(codes, table)
    for note in (*reference.notes, class_map.description, pairing_sentence(codes, class_map)):
        progress.info(note)
    warn_of_unmatched(class_map.codes_giving(UNMATCHED, codes.values), progress)
    classes = sorted(class_map.classes_of(codes.values))
    if len(classes) > MAX_FITTED_CLASSES:
        raise LandsightError(
            tr(
                "The reference has {count} classes ({classes}), and thresholds are fitted for at most "
                "{max_fitted_classes}. Give a CLASS_MAP that groups its codes, say into 1 deciduous, 2 coniferous, 3 "
                "other.",
                count=len(classes),
                classes=listed(classes),
                max_fitted_classes=MAX_FITTED_CLASSES,
            )
        )

    windows = image.raster.windows_with_data(reference.area)
    tasks = labels_by_window(reference, windows, class_map, part)
    count_window = partial(_window_histogram, image, classes)
    histogram = np.zeros((len(classes), BINS), np.int64)
    for _, counts in run_tasks(count_window, tasks, progress.part(_CODES_SHARE, 1), workers, count=len(windows)):
        histogram += counts

    has_pixels = histogram.any(axis=1)
    present = [classes[row] for row in np.flatnonzero(has_pixels)]
    if len(present) < 2:
        raise LandsightError(
            tr(
                "Fitting needs two classes or more on the image's valid pixels, but the reference has: {present} (its "
                "codes: {codes}). Check FIELD and CLASS_MAP, or give THRESHOLDS.",
                present=listed(present),
                codes=listed(codes.values),
            )
        )
    rule, mean_iou = best_rule(histogram[has_pixels], present)
    if not rule.thresholds:
        raise LandsightError(
            tr("NDVI does not tell the reference's classes apart at all. Check RED_BAND and NIR_BAND.")
        )
    return rule, for_new_map(classes, class_map.legend), mean_iou


def for_fitting(codes: Codes, table: ClassMap | None) -> ClassMap:
    """The class map for fitting. Land cover without forest types that has too many classes becomes forest or not."""
    class_map = for_learning(codes, table, only_forest_types=True)
    if table is None and len(class_map.classes_of(codes.values)) > MAX_FITTED_CLASSES:
        return as_forest_or_not(codes) or class_map
    return class_map


def _window_histogram(image: NdviImage, classes: list[int], task: tuple[Window, WindowLabels]) -> np.ndarray:
    """Counts one window's pixels by class and NDVI bin, as (classes, BINS). The classes must be in rising order."""
    window, labels = task
    reference = classes_of(labels)
    counts = np.zeros(len(classes) * BINS, np.int64)
    if reference.max() >= LOWEST_CLASS:  # otherwise the image need not be read
        for rows, index in image.strips(window):
            usable = (reference[rows] >= LOWEST_CLASS) & ~np.isnan(index)
            pixel_classes = reference[rows][usable]
            # A pixel's place in the flattened histogram moves down one row for each class that it reaches.
            places = bin_of(index[usable])
            for value in classes[1:]:
                places += (pixel_classes >= value) * np.int16(BINS)
            counts += np.bincount(places, minlength=len(counts))
    return counts.reshape(len(classes), BINS)
