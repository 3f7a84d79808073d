"""Lays polygon layers, such as buildings, on top of a land cover. The ground counts for the uppermost layer on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ..arithmetic import ratio
from ..errors import LandsightError
from ..geo.features import BATCH, Batch, Features
from ..geo.geometry import cut_away
from ..geo.grid import Bounds
from ..geo.ground import require_comparable
from ..geo.overlay import overlaps
from ..labels.classmap import ClassMap
from ..labels.codes import as_codes
from ..labels.tables import folded
from ..labels.window_labels import too_many_values
from ..language import tr
from ..legend import MAX_CLASSES, Entry, palette
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..rasters.vectors import reprojected
from .cover import block_polygons, require_polygons
from .histograms import Histograms, block_histograms, field_suffix
from .polygon_cover import class_areas, patches_of

# Ground that is left with less than this share of its block is the rounding of the overlay.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Overlay:
    """A layer that lies on top of the cover."""

    layer: Features
    name: str  # of its class
    field: str = ""  # whose values divide that class, if it is given


class _Uncovered(Features):
    """What the overlays leave of each block."""

    def __init__(self, blocks: Features, polygons: np.ndarray) -> None:
        self.name, self.crs, self.kind, self.bounds = blocks.name, blocks.crs, blocks.kind, blocks.bounds
        self.field_names, self.files, self.count = [], [], len(polygons)
        self._polygons = polygons

    def batches(
        self,
        fields: Sequence[str],
        crs: str = "",
        near: Bounds | None = None,
        progress: Progress = SILENT,
        geometry: bool = True,
    ) -> Iterator[Batch]:
        for start in range(0, self.count, BATCH):
            yield Batch(reprojected(self._polygons[start : start + BATCH], self.crs, crs), [])
            progress.report(min((start + BATCH) / self.count, 1))


def stacked_histograms(
    blocks: Features,
    overlays: Sequence[Overlay],
    cover: Raster | Features,
    field: str = "",
    table: ClassMap | None = None,
    progress: Progress = SILENT,
) -> Histograms:
    """Like `block_histograms`, with layers on top of the cover. The first overlay is the uppermost."""
    require_polygons(blocks, *(overlay.layer for overlay in overlays))
    for overlay in overlays:
        require_comparable(blocks.crs, blocks.name, overlay.layer.crs, overlay.layer.name)
    polygons = np.concatenate([np.empty(0, object), *block_polygons(blocks, blocks.crs, progress.part(0, 0.1))])
    block_areas = shapely.area(polygons)
    on_top: dict[str, np.ndarray] = {}  # the share of each block, by the name of the class
    square_metres = np.zeros(len(polygons))
    for overlay in overlays:
        progress.status(tr("Laying {layer} on top", layer=overlay.layer.name))
        patches, names, name_of_patch = _read_overlay(overlay, blocks, progress)
        pieces = overlaps(polygons, shapely.STRtree(patches), progress.quiet())
        if not len(pieces.polygons):
            raise LandsightError(
                tr(
                    "{layer} covers no ground in the blocks, or only ground under an earlier layer. Check its CRS and "
                    "the order of OVERLAYS, or leave it out.",
                    layer=overlay.layer.name,
                )
            )
        areas, true_areas = class_areas(pieces, name_of_patch, (len(polygons), len(names)), blocks.crs)
        square_metres += true_areas.sum(axis=1)
        for name, column in zip(names, areas.T, strict=True):
            on_top[name] = on_top.get(name, 0) + np.nan_to_num(ratio(column, block_areas))
        polygons = cut_away(polygons, pieces.polygons, pieces.patches, patches)
    left = np.nan_to_num(ratio(shapely.area(polygons), block_areas))
    polygons[left < _ROUNDING] = None
    below = block_histograms(_Uncovered(blocks, polygons), cover, field, table, progress.part(0.5, 1))
    return _combined(below, left, on_top, square_metres)


def _read_overlay(overlay: Overlay, blocks: Features, progress: Progress) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The layer's patches in the blocks' CRS, the names of its classes, and each patch's index among the names."""
    batch = overlay.layer.read([overlay.field] if overlay.field else [], blocks.crs, blocks.bounds, progress.quiet())
    codes = as_codes(batch.columns[0]) if overlay.field else [None] * len(batch.geometries)
    of_features = [overlay.name if code is None else f"{overlay.name} {code}" for code in codes]
    names, indices = np.unique(np.array(of_features, str), return_inverse=True)
    if len(names) > MAX_CLASSES:
        raise too_many_values(
            tr("The field {field} of {layer}", field=overlay.field, layer=overlay.layer.name), MAX_CLASSES
        )
    patches, owners = patches_of(batch.geometries, overlay.layer.name, progress.part(0.1, 0.5))
    return patches, names.tolist(), indices[owners]


def _combined(
    below: Histograms, left: np.ndarray, on_top: dict[str, np.ndarray], square_metres: np.ndarray
) -> Histograms:
    """Adds the overlays' classes to the cover's, which was measured on the share `left` of each block.

    An overlay that has the name of one of the cover's classes adds to that class.
    """
    legend, suffixes = dict(below.legend), list(below.suffixes)
    columns = list(np.nan_to_num(below.shares).T * below.coverage * left)
    for name, shares in on_top.items():
        suffix = field_suffix(folded(name))
        same = [
            i for i, entry in enumerate(legend.values()) if suffix in (suffixes[i], field_suffix(folded(entry.name)))
        ]
        if same:
            columns[same[0]] = columns[same[0]] + shares
        else:
            value = max(legend) + 1
            legend[value] = Entry(value, name, palette(value - 1))
            suffixes.append(suffix)
            columns.append(shares)
    amounts = np.column_stack(columns)
    coverage = amounts.sum(axis=1)
    return Histograms(
        legend=legend,
        suffixes=suffixes,
        shares=ratio(amounts, coverage[:, None]),
        covered=below.covered + square_metres,
        coverage=coverage.clip(max=1),
        pixels=None,
    )
