"""Scores a map against a reference object by object: which objects match, which are false and which were missed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from ..arithmetic import cross_table, mean_of_known
from ..geo.features import Features
from ..geo.overlay import overlaps
from ..geo.pieces import in_small_pieces
from ..labels.classmap import LEFT_OUT, LOWEST_CLASS, UNMATCHED, ClassMap, warn_of_unmatched
from ..labels.matching import pairing_sentence
from ..labels.pairing import Pairing, pair_classes
from ..legend import Legend, complete
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from .ground import learnt_polygons
from .notes import learnt_sentence
from .object_layers import ObjectLayer, cut_out, read_object_layers
from .object_pairs import Objects
from .objects import GIOU, IOU, Quality, Side, match, quality
from .other_pairing import other_pairing_warnings

# The most objects that are looked at to see whether the two layers number their classes differently.
_OBJECTS_CHECKED = 500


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
    pairing = _pair(map_layer, reference_layer, table, progress)
    mapped = _objects(map_layer, pairing.class_maps[0])
    actual = _objects(reference_layer, pairing.class_maps[1])
    if isinstance(layers[0], Raster):
        _leave_out_learnt_ground(layers[0], mapped, actual, progress)
    if map_layer.has_classes and not pairing.is_certain[0]:
        _check_pairing(layers[0].name, pairing, mapped, actual, progress)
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
        legend=complete(list(by_class), pairing.legend),
        by_class=by_class,
    )


def _pair(mapped: ObjectLayer, actual: ObjectLayer, table: ClassMap | None, progress: Progress) -> Pairing:
    """Pairs the map's classes with the reference's, and logs how."""
    pairing = pair_classes([mapped.codes], actual.codes, table)
    if mapped.has_classes:
        for note in [*pairing.notes, *map(pairing_sentence, pairing.codes, pairing.class_maps)]:
            progress.info(note)
    warn_of_unmatched(pairing.class_maps[-1].codes_giving(UNMATCHED, actual.codes.values), progress)
    return pairing


def _leave_out_learnt_ground(raster: Raster, mapped: Objects, actual: Objects, progress: Progress) -> None:
    """Cuts the ground that the map's model learnt from out of both layers' shapes, and says how much that is."""
    learnt = learnt_polygons([raster], raster.grid)
    if not len(learnt):
        return
    before = float(np.nansum(shapely.area(actual.shapes)))
    cut_out(learnt, actual.shapes)
    left = float(np.nansum(shapely.area(actual.shapes)))
    if before and not left:
        mapped.shapes[:] = None
    cut_out(learnt, mapped.shapes)
    if left < before:
        say = progress.warn if before - left > left else progress.info
        say(learnt_sentence(before - left, left))


def _check_pairing(name: str, pairing: Pairing, mapped: Objects, actual: Objects, progress: Progress) -> None:
    """Looks which class of the reference lies under the map's largest objects, and objects to a better pairing."""
    areas = np.nan_to_num(shapely.area(mapped.shapes))
    largest = np.argsort(-areas)[:_OBJECTS_CHECKED]
    inner_points = shapely.point_on_surface(mapped.shapes[largest])
    under, own = shapely.STRtree(inner_points).query(actual.shapes, predicate="contains")
    classes, indices = np.unique(np.r_[mapped.classes[largest[own]], actual.classes[under]], return_inverse=True)
    rows, columns = indices.reshape(2, -1)
    matrix = cross_table(rows, columns, (len(classes), len(classes)), areas[largest[own]])
    pairing.require_borne_out([matrix], classes.tolist())
    for warning in other_pairing_warnings(name, matrix, classes.tolist()):
        progress.warn(warning)


def _objects(layer: ObjectLayer, class_map: ClassMap) -> Objects:
    """Gives each object its class. Those with none take no part."""
    class_of = {code: class_map.class_of(code) for code in set(layer.values)}
    classes = np.array([class_of[code] for code in layer.values], np.int64)
    shapes = layer.shapes.copy()
    shapes[classes < LOWEST_CLASS] = None
    return Objects(shapes, classes)


def _mostly_on(shapes: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """For each shape, whether more than half of it lies on the polygons of `ground`."""
    if not len(ground):
        return np.zeros(len(shapes), bool)
    shared = overlaps(shapes, shapely.STRtree(in_small_pieces(ground).shapes))
    return np.bincount(shared.polygons, shapely.area(shared.shapes), len(shapes)) > shapely.area(shapes) / 2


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
