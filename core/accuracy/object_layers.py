"""Reads a map and a reference as objects with codes, from polygons or from the regions of a raster."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons, only_polygons
from ..geo.grid import extent_text
from ..geo.ground import require_comparable, transform_bounds
from ..geo.overlay import outside
from ..labels.classmap import Code
from ..labels.codes import CodeReader, find_code_field, usual_code_field
from ..labels.matching import Codes
from ..labels.regions import Regions
from ..language import tr
from ..progress import Progress
from ..rasters.raster import Raster
from ..rasters.vectors import reprojected

# A raster's outline is cut into this many segments, so that its edges can bend when it is reprojected.
_OUTLINE_SEGMENTS = 80
# A cut that leaves less than this share of a shape has left only rounding error.
_SLIVER = 1e-9


@dataclass(frozen=True)
class ObjectLayer:
    """The objects of one layer, before their codes are turned into classes."""

    shapes: np.ndarray  # valid polygons in the map's CRS; None for those that take no part
    values: list[Code | None]  # each object's code
    codes: Codes
    has_classes: bool  # If it is False, every object has the code 1.


def read_object_layers(
    layers: tuple[Raster | Features, Raster | Features], fields: tuple[str, str], has_table: bool, progress: Progress
) -> tuple[ObjectLayer, ObjectLayer]:
    """Reads the map and the reference. `layers`, `fields` and the result each hold the map's first."""
    mapped = _as_features(layers[0], is_reference=False)
    actual = _as_features(layers[1], is_reference=True)
    require_comparable(mapped.crs, mapped.name, actual.crs, actual.name)
    map_field, reference_field = _class_fields(mapped, actual, fields, has_table, progress)
    map_layer = _read(mapped, map_field, other=actual, is_reference=False, progress=progress.part(0, 0.5))
    reference_layer = _read(actual, reference_field, other=mapped, is_reference=True, progress=progress.part(0.5, 1))
    _require_overlap(mapped, actual)
    return map_layer, reference_layer


def _as_features(layer: Raster | Features, is_reference: bool) -> Features:
    return Regions(layer, is_reference) if isinstance(layer, Raster) else layer


def _class_fields(
    mapped: Features, actual: Features, wanted: tuple[str, str], has_table: bool, progress: Progress
) -> tuple[str, str]:
    """The fields that hold the two layers' classes, or two empty names if classes are to be ignored.

    Unless the user asks for classes, they count only when both layers have them under a usual name.
    """
    asked_for = any(wanted) or has_table
    if not asked_for and not (usual_code_field(mapped) and usual_code_field(actual)):
        progress.info(tr("Objects match whatever their class. To match within classes, set INPUT_FIELD and FIELD."))
        return "", ""
    map_field = _class_field(mapped, wanted[0], "INPUT_FIELD")
    reference_field = _class_field(actual, wanted[1], "FIELD")
    progress.info(
        tr(
            "Objects match within their class: '{map_field}' on the map, '{reference_field}' in the reference.",
            map_field=map_field,
            reference_field=reference_field,
        )
    )
    return map_field, reference_field


def _class_field(source: Features, wanted: str, parameter: str) -> str:
    return "class" if isinstance(source, Regions) else find_code_field(source, wanted, parameter)


def _read(source: Features, field: str, other: Features, is_reference: bool, progress: Progress) -> ObjectLayer:
    """Reads one layer, in the map's CRS.

    If the other layer is a raster, nothing is known beyond its edge, so the shapes are cut there.
    """
    if source.kind != "polygon":
        raise LandsightError(
            tr(
                "{source} holds {kind} features. Objects are polygons or raster regions.",
                source=source.name,
                kind=tr(source.kind),
            )
        )
    crs = other.crs if is_reference else source.crs
    outline = _outline(other, crs) if isinstance(other, Regions) else None
    # Every feature of the map goes to the output, so only the reference may be read in part.
    bounds = outline.bounds if outline and is_reference else None
    reader = CodeReader(source, field) if field else None
    batch = source.read(reader.fields if reader else [], crs, bounds, progress)

    repairs = Repairs()
    shapes = clean_polygons(batch.geometries, repairs)
    for note in repairs.notes():
        progress.info(f"{source.name}: {note}")
    if outline:
        _cut_to(outline, shapes)

    values: list[Code | None] = reader.read(batch.columns) if reader else [1] * len(shapes)
    present = [code for code, shape in zip(values, shapes, strict=True) if shape is not None]
    codes = reader.codes(present) if reader else Codes(frozenset({1} if present else ()), {}, layer=source.name)
    if isinstance(source, Regions) and field:
        codes = source.aligned.with_values(set(codes.values))
    return ObjectLayer(shapes=shapes, values=values, codes=codes, has_classes=bool(field))


def _outline(regions: Regions, crs: str) -> shapely.Polygon:
    """The edge of a raster, in another CRS."""
    outline = shapely.polygons(np.column_stack(regions.aligned.grid.corners()))
    outline = shapely.segmentize(outline, outline.length / _OUTLINE_SEGMENTS)
    return reprojected(np.array([outline]), regions.crs, crs)[0]


def _cut_to(outline: shapely.Polygon, shapes: np.ndarray) -> None:
    """Cuts the shapes to an outline, in place. A shape with nothing inside it becomes None."""
    shapely.prepare(outline)
    crossing = ~shapely.covers(outline, shapes) & ~shapely.is_missing(shapes)
    cut = only_polygons(shapely.intersection(shapes[crossing], outline))
    cut[shapely.area(cut) < _SLIVER * shapely.area(shapes[crossing])] = None
    shapes[crossing] = cut


def cut_out(ground: np.ndarray, shapes: np.ndarray) -> None:
    """Removes from the shapes, in place, what lies on the polygons of `ground`. One with nothing left becomes None."""
    remains, cut = outside(shapes, ground)
    is_left = shapely.area(remains[cut]) > _SLIVER * shapely.area(shapes[cut])
    shapes[cut] = np.where(is_left, remains[cut], np.array(None))


def _require_overlap(mapped: Features, actual: Features) -> None:
    """Refuses layers that show different places.

    Polygon layers need not touch to be scored, as GIoU measures that too, but they must be neighbours.
    """
    map_bounds = mapped.bounds and transform_bounds(mapped.bounds, mapped.crs, mapped.crs)
    reference_bounds = actual.bounds and transform_bounds(actual.bounds, actual.crs, mapped.crs)
    if not map_bounds or not reference_bounds:
        return
    map_box, reference_box = shapely.box(*map_bounds), shapely.box(*reference_bounds)
    has_raster = isinstance(mapped, Regions) or isinstance(actual, Regions)
    widest_gap = 0 if has_raster else map_box.length + reference_box.length
    if map_box.distance(reference_box) > widest_gap:
        raise LandsightError(
            tr(
                "{reference} ({reference_extent}) does not overlap {mapped} ({map_extent}). Check that both layers "
                "have the right CRS and show the same place.",
                reference=actual.name,
                reference_extent=extent_text(reference_bounds),
                mapped=mapped.name,
                map_extent=extent_text(map_bounds),
            )
        )
