"""Scores a map against a reference object by object: which objects match, which are false and which were missed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import shapely

from ..arithmetic import mean_of_known
from ..geo.features import Features
from ..labels.classmap import LEFT_OUT, LOWEST_CLASS, UNMATCHED, ClassMap, warn_of_unmatched
from ..labels.matching import as_given, for_scoring, require_shared_class
from ..legend import Legend, complete
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from .object_layers import ObjectLayer, read_object_layers
from .objects import GIOU, IOU, Objects, Quality, Side, match, quality


@dataclass(frozen=True)
class ObjectScores:
    """Everything that `score_objects` found."""

    mapped: Objects
    actual: Objects
    map_side: Side
    reference_side: Side
    status: np.ndarray  # of each mapped object: matched, false or ignored
    missed: np.ndarray  # indices of reference objects
    legend: Legend
    by_class: dict[int, Quality]

    def headline(self) -> dict[str, float]:
        """The main figures, under the names of the algorithm's outputs.

        IoU and GIoU are means over the matched pairs, and panoptic quality is a mean over classes.
        """
        pairs = self.map_side.scores[self.map_side.matched]
        return {
            "MEAN_IOU": mean_of_known(pairs[:, IOU]),
            "MEAN_GIOU": mean_of_known(pairs[:, GIOU]),
            "PANOPTIC_QUALITY": mean_of_known([each.panoptic for each in self.by_class.values()]),
            "MATCHED": len(pairs),
            "FALSE": int((self.status == "false").sum()),
            "MISSED": len(self.missed),
        }


def score_objects(
    layers: tuple[Raster | Features, Raster | Features],
    fields: tuple[str, str] = ("", ""),
    table: ClassMap | None = None,
    enclosure: str = "hull",
    threshold: float = 0.5,
    progress: Progress = SILENT,
) -> ObjectScores:
    """Matches the objects of a map with those of a reference, and scores them.

    `layers` and `fields` hold the map's and then the reference's. `table` is the user's class map for the reference,
    `enclosure` is GIoU's enclosing shape ("hull" or "box"), and a pair matches if its IoU is above `threshold`.
    """
    map_layer, reference_layer = read_object_layers(layers, fields, table is not None, progress.part(0, 0.3))
    for_map, for_reference = _class_maps(map_layer, reference_layer, table, progress)
    mapped = _objects(map_layer, for_map)
    actual = _objects(reference_layer, for_reference)
    map_side, reference_side = match(mapped, actual, enclosure, threshold, progress.part(0.3, 1))

    # Where the reference's code gives no class, nobody knows whether a mapped object is false.
    unknown_ground = reference_layer.shapes[np.isin(actual.classes, (LEFT_OUT, UNMATCHED))]
    false = ~map_side.matched & ~shapely.is_missing(mapped.shapes)
    unmatched = np.flatnonzero(false)
    false[unmatched] = ~_mostly_on(mapped.shapes[unmatched], unknown_ground)
    missed = ~reference_side.matched & ~shapely.is_missing(actual.shapes)

    by_class = _quality_by_class(mapped, map_side, false, missed_classes=actual.classes[missed])
    return ObjectScores(
        mapped=mapped,
        actual=actual,
        map_side=map_side,
        reference_side=reference_side,
        status=np.where(map_side.matched, "matched", np.where(false, "false", "ignored")),
        missed=np.flatnonzero(missed),
        legend=complete(list(by_class), for_map.legend, for_reference.legend),
        by_class=by_class,
    )


def _class_maps(
    mapped: ObjectLayer, actual: ObjectLayer, table: ClassMap | None, progress: Progress
) -> tuple[ClassMap, ClassMap]:
    """Chooses the class maps for the map's codes and for the reference's, and checks that they share a class."""
    for_map = as_given(mapped.codes, None)
    map_classes = replace(
        mapped.codes, values=frozenset(for_map.classes_of(mapped.codes.values)), legend=for_map.legend
    )
    by_class = mapped.has_classes and actual.has_classes
    for_reference = for_scoring(actual.codes, table, map_classes) if by_class else ClassMap()
    if actual.codes.values and mapped.codes.values:
        require_shared_class(actual.codes, for_reference, map_classes)
    warn_of_unmatched(for_reference.codes_giving(UNMATCHED, actual.codes.values), progress)
    return for_map, for_reference


def _objects(layer: ObjectLayer, class_map: ClassMap) -> Objects:
    """Gives each object its class. Those with none take no part."""
    classes = np.array([class_map.class_of(code) for code in layer.values], np.int64)
    shapes = layer.shapes.copy()
    shapes[classes < LOWEST_CLASS] = None
    return Objects(shapes, classes)


def _mostly_on(shapes: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """For each shape, whether more than half of it lies on the polygons of `ground`."""
    own, other = shapely.STRtree(ground).query(shapes)
    overlaps = shapely.area(shapely.intersection(shapes[own], ground[other]))
    return np.bincount(own, overlaps, len(shapes)) > shapely.area(shapes) / 2


def _quality_by_class(mapped: Objects, side: Side, false: np.ndarray, missed_classes: np.ndarray) -> dict[int, Quality]:
    """The quality of each class that has a matched, false or missed object."""
    by_class = {}
    for value in np.unique(np.r_[mapped.classes[side.matched | false], missed_classes]).tolist():
        in_class = mapped.classes == value
        by_class[value] = quality(
            side.scores[side.matched & in_class],
            false=int((false & in_class).sum()),
            missed=int((missed_classes == value).sum()),
        )
    return by_class
