"""Reads a map and a reference as objects, from polygons or raster regions, and scores them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import shapely

from ..arithmetic import mean_of_known
from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons, only_polygons
from ..geo.grid import extent_text
from ..geo.ground import require_comparable, transform_bounds
from ..labels.classmap import LEFT_OUT, LOWEST_CLASS, UNMATCHED, ClassMap, Code, warn_of_unmatched
from ..labels.codes import as_codes, codes_in_field, find_code_field, usual_code_field
from ..labels.matching import Codes, as_given, for_scoring, require_shared_class
from ..labels.regions import Regions
from ..legend import Legend, complete
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..rasters.vectors import reprojected
from .objects import Objects, Quality, Side, match, quality


@dataclass(frozen=True)
class ObjectScores:
    mapped: Objects
    actual: Objects
    map_side: Side
    reference_side: Side
    status: np.ndarray  # of each mapped object: matched, false or ignored
    missed: np.ndarray  # indices of reference objects
    legend: Legend
    by_class: dict[int, Quality]

    def headline(self) -> dict[str, float]:
        """IoU and GIoU are means over the matched pairs; panoptic quality is a mean over classes."""
        pairs = self.map_side.scores[self.map_side.matched]
        return {
            "MEAN_IOU": mean_of_known(pairs[:, 0]),
            "MEAN_GIOU": mean_of_known(pairs[:, 1]),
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
    """`layers` and `fields` are the map's and then the reference's."""
    sources = [
        Regions(layer, bool(index)) if isinstance(layer, Raster) else layer for index, layer in enumerate(layers)
    ]
    require_comparable(sources[0].crs, sources[0].name, sources[1].crs, sources[1].name)
    names = _class_fields(sources, fields, table is not None, progress)
    read = [_read(sources, index, names[index], progress.part(0.15 * index, 0.15 * index + 0.15)) for index in (0, 1)]
    (map_shapes, map_values, map_codes), (true_shapes, true_values, true_codes) = read
    _require_overlap(sources)

    own_map = as_given(map_codes, None)
    as_classes = replace(map_codes, values=frozenset(own_map.classes_of(map_codes.values)), legend=own_map.legend)
    class_map = for_scoring(true_codes, table, as_classes) if all(names) else ClassMap()
    if true_codes.values and map_codes.values:
        require_shared_class(true_codes, class_map, as_classes)
    warn_of_unmatched(class_map.codes_giving(UNMATCHED, true_codes.values), progress)
    true_classes = np.array([class_map.class_of(code) for code in true_values], np.int64)
    unknown_ground = true_shapes[np.isin(true_classes, (LEFT_OUT, UNMATCHED))]
    mapped = _objects(map_shapes, np.array([own_map.class_of(code) for code in map_values], np.int64))
    actual = _objects(true_shapes, true_classes)

    map_side, reference_side = match(mapped, actual, enclosure, threshold, progress.part(0.3, 1))
    false = ~map_side.matched & ~shapely.is_missing(mapped.shapes)
    false[false] = ~_mostly_on(mapped.shapes[false], unknown_ground)
    missed = ~reference_side.matched & ~shapely.is_missing(actual.shapes)
    classes = np.unique(np.r_[mapped.classes[map_side.matched | false], actual.classes[missed]]).tolist()
    by_class = {
        value: quality(
            map_side.scores[map_side.matched & (mapped.classes == value)],
            int((false & (mapped.classes == value)).sum()),
            int((missed & (actual.classes == value)).sum()),
        )
        for value in classes
    }
    status = np.where(map_side.matched, "matched", np.where(false, "false", "ignored"))
    legend = complete(classes, own_map.legend, class_map.legend)
    return ObjectScores(mapped, actual, map_side, reference_side, status, np.flatnonzero(missed), legend, by_class)


def _class_fields(sources: list[Features], wanted: tuple[str, str], has_table: bool, progress: Progress) -> list[str]:
    """Unless the user asks for classes, they count only when both layers have them under a usual name."""
    if not any(wanted) and not has_table and not all(usual_code_field(source) for source in sources):
        progress.info("Objects match whatever their class. To match within classes, set INPUT_FIELD and FIELD.")
        return ["", ""]
    names = [
        "class" if isinstance(source, Regions) else find_code_field(source, field, parameter)
        for source, field, parameter in zip(sources, wanted, ("INPUT_FIELD", "FIELD"), strict=True)
    ]
    progress.info(f"Objects match within their class: '{names[0]}' on the map, '{names[1]}' in the reference.")
    return names


def _read(
    sources: list[Features], index: int, field: str, progress: Progress
) -> tuple[np.ndarray, list[Code | None], Codes]:
    """In the map's CRS. Nothing is known beyond the other layer's edge if that is a raster, so shapes are cut there."""
    source, other, crs = sources[index], sources[1 - index], sources[0].crs
    if source.kind != "polygon":
        raise LandsightError(f"{source.name} holds {source.kind} features. Objects are polygons or raster regions.")
    frame = None
    if isinstance(other, Regions):
        outline = shapely.polygons(np.column_stack(other.aligned.grid.corners()))
        frame = reprojected(np.array([shapely.segmentize(outline, outline.length / 80)]), other.crs, crs)[0]
    batch = source.read([field] if field else [], crs, frame.bounds if frame and index else None, progress)
    repairs = Repairs()
    shapes = clean_polygons(batch.geometries, repairs)
    for note in repairs.notes():
        progress.info(f"{source.name}: {note}")
    if frame:
        shapely.prepare(frame)
        crossing = ~shapely.covers(frame, shapes) & ~shapely.is_missing(shapes)
        cut = only_polygons(shapely.intersection(shapes[crossing], frame))
        cut[shapely.area(cut) < 1e-9 * shapely.area(shapes[crossing])] = None
        shapes[crossing] = cut
    values = as_codes(batch.columns[0] if field else [1] * len(shapes))
    present = (code for code, shape in zip(values, shapes, strict=True) if shape is not None)
    codes = codes_in_field(source, field, present)
    if isinstance(source, Regions) and field:
        return shapes, values, source.aligned.with_values(set(codes.values))
    return shapes, values, codes


def _require_overlap(sources: list[Features]) -> None:
    """Polygon layers need not touch to be scored, as GIoU measures that too, but they must be neighbours."""
    first, second = (
        source.bounds and transform_bounds(source.bounds, source.crs, sources[0].crs) for source in sources
    )
    if first and second:
        boxes = shapely.box(*first), shapely.box(*second)
        reach = 0 if any(isinstance(source, Regions) for source in sources) else boxes[0].length + boxes[1].length
        if boxes[0].distance(boxes[1]) > reach:
            raise LandsightError(
                f"{sources[1].name} ({extent_text(second)}) does not overlap {sources[0].name} ({extent_text(first)}). "
                "Check that both layers have the right CRS and show the same place."
            )


def _objects(shapes: np.ndarray, classes: np.ndarray) -> Objects:
    shapes[classes < LOWEST_CLASS] = None
    return Objects(shapes, classes)


def _mostly_on(shapes: np.ndarray, ground: np.ndarray) -> np.ndarray:
    own, other = shapely.STRtree(ground).query(shapes)
    shared = np.bincount(own, shapely.area(shapely.intersection(shapes[own], ground[other])), len(shapes))
    return shared > shapely.area(shapes) / 2
