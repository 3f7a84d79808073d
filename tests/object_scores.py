"""Scores given pairs of polygons through the matching that `objectiou` uses."""

import numpy as np

from landsight.core.accuracy.object_pairs import Objects
from landsight.core.accuracy.objects import match


def shape_scores(first, second, enclosure="hull"):
    """The (pairs, 2) IoU and GIoU of each polygon of `first` with the same one of `second`."""
    classes = np.arange(len(first))  # Each pair has a class of its own, so that no other pairs can form.
    return match(Objects(first, classes), Objects(second, classes), enclosure)[0].scores
