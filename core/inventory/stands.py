"""A class raster as stands: polygons of a minimum area, each with its class, hectares and shares."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..arithmetic import ratio
from ..errors import LandsightError
from ..geo.grid import Window, split
from ..labels.classmap import ClassMap
from ..labels.matching import Codes, as_given, forest_types
from ..labels.raster_reference import RasterReference, align_raster
from ..labels.window_labels import WindowLabels, too_many_values
from ..language import tr
from ..legend import MAX_CLASSES, MIXED, Entry, Legend, complete, shown_name
from ..progress import SILENT, Progress
from ..rasters.raster import Cells, Raster
from ..rasters.writing import ClassWriter, class_storage
from . import mixed
from .graph import UNMAPPED
from .hectares import SQUARE_METRES_PER_HECTARE, is_below, require_areas
from .options import DEFAULT_MINIMUM_HECTARES, DEFAULT_SMOOTHING
from .polygons import Polygons
from .region_map import RegionMap
from .scratch import Scratch
from .sieve import Pixels, sieve
from .windows import grown, read_indices, window_shape_for

_DECIDUOUS, _CONIFEROUS = 1, 2  # as `forest_types` gives them
# Forest is first judged in squares that reach at most this many pixels each way, which bounds a window's memory.
_MAX_MIXING_RADIUS = 250


@dataclass(frozen=True)
class StandSettings:
    """How a map is generalised into stands."""

    minimum_hectares: float = DEFAULT_MINIMUM_HECTARES
    smoothing: float = DEFAULT_SMOOTHING  # in pixels
    mixed: bool = False


@dataclass(frozen=True)
class StandBatch:
    """Some stands. Each array has a row for each."""

    polygons: np.ndarray
    classes: np.ndarray
    hectares: np.ndarray
    shares: np.ndarray  # (stands, classes of `Stands.pixel_legend`)
    confidence: np.ndarray  # NaN where it is not known


@dataclass(frozen=True)
class Stands:
    """The stands of a map. Only `write_raster` still needs the scratch file."""

    legend: Legend  # the classes of the stands
    pixel_legend: Legend  # the classes of the map; `legend` starts with these
    regions: RegionMap
    polygons: Polygons

    @property
    def indices(self) -> np.ndarray:
        """The regions that are stands, and not nodata."""
        return np.flatnonzero(self.regions.graph.classes != UNMAPPED)

    def batches(self) -> Iterator[StandBatch]:
        """Yields the stands, in the reading order of their first pixels."""
        classes, areas = self._classes(nodata=0), self.regions.areas
        for part, polygons in self.polygons.batches(self.indices):
            by_class = self.regions.tally[part][:, 1 : len(self.pixel_legend) + 1].toarray()
            yield StandBatch(
                polygons=polygons,
                classes=classes[part],
                hectares=areas[part] / SQUARE_METRES_PER_HECTARE,
                shares=by_class / areas[part, None],
                confidence=ratio(*self.regions.value_sums[part].T),
            )

    def write_raster(self, path: Path, about: dict[str, str], progress: Progress = SILENT) -> None:
        """Writes the class of each pixel's stand, on the map's grid."""
        dtype, nodata = class_storage(self.legend)
        with ClassWriter(path, self.regions.grid, self.legend, about) as writer:
            for done, (window, classes) in enumerate(self.regions.painted(self._classes(nodata).astype(dtype)), 1):
                writer.write(window, classes)
                progress.report(done / len(self.regions.windows))

    def _classes(self, nodata: int) -> np.ndarray:
        return np.array([nodata, *self.legend]).take(self.regions.graph.classes)


@dataclass(frozen=True)
class _Reader:
    """Reads the windows of a map for the sieve."""

    source: RasterReference
    class_map: ClassMap
    classes: list[int]
    confidence: RasterReference | None
    types: mixed.ForestTypes | None
    mixing_radius: int

    def __call__(self, windows: list[Window]) -> Iterator[Callable[[], Pixels]]:
        halo = mixed.halo_for(self.mixing_radius) if self.types else 0
        wider = [grown(window, halo, self.source.grid) for window in windows]
        confidences = self.confidence.labels_in(windows, ClassMap()) if self.confidence else None
        for window, with_halo, labels in zip(windows, wider, self.source.labels_in(wider, self.class_map), strict=True):
            yield partial(self._read, window, with_halo, labels, next(confidences) if confidences else None)

    def _read(self, window: Window, with_halo: Window, labels: WindowLabels, confidence: WindowLabels | None) -> Pixels:
        indices = read_indices(with_halo, labels, self.classes)
        classes = mixed.with_mixed(indices, self.types, self.mixing_radius) if self.types else indices
        inside = window.within(with_halo)
        return Pixels(classes[inside], keys=indices[inside], values=self._scaled(confidence))

    def _scaled(self, confidence: WindowLabels | None) -> Cells | None:
        if confidence is None or self.confidence is None:
            return None
        cells, band = confidence.cells(), self.confidence.raster.bands[0]
        return Cells(cells.values * band.scale + band.offset, cells.valid)


def find_stands(
    raster: Raster,
    settings: StandSettings,
    scratch: Scratch,
    confidence: Raster | None = None,
    progress: Progress = SILENT,
) -> Stands:
    """Generalises a class raster into stands. `confidence` is a raster of one band, whose mean each stand gets."""
    areas = require_areas(raster.grid, raster.name)
    source = align_raster(raster, raster)
    aligned_confidence = _align_confidence(confidence, raster)
    codes = source.codes(progress.part(0, 0.05))
    class_map = as_given(codes, None)
    pixel_legend = _legend_of_map(raster, codes, class_map)
    legend, types = _with_mixed(raster, codes, pixel_legend) if settings.mixed else (pixel_legend, None)
    forest_classes = forest_types(codes).keys() | (legend.keys() - pixel_legend.keys())

    scale = max(settings.minimum_hectares, DEFAULT_MINIMUM_HECTARES) * SQUARE_METRES_PER_HECTARE
    radius = int(np.clip(math.sqrt(scale / areas.lattice.max()) // 2, 1, _MAX_MIXING_RADIUS))
    regions = sieve(
        raster.grid,
        [window for window in split(raster.grid.whole, *window_shape_for(raster)) if raster.may_have_data(window)],
        _Reader(source, class_map, list(pixel_legend), aligned_confidence, types, radius),
        areas=areas,
        minimum_hectares=settings.minimum_hectares,
        scratch=scratch,
        progress=progress.part(0.05, 0.6),
        # A few conifers at the edge of a wood belong to the wood, and not to the field beside it.
        kindred=[index for index, value in enumerate(legend, 1) if value in forest_classes],
    )
    if types:
        regions = mixed.judged_by_shares(regions, types)
    stands = Stands(legend, pixel_legend, regions, Polygons(regions, settings.smoothing, progress.part(0.6, 1)))
    _log_hectares(stands, settings, progress)
    return stands


def _align_confidence(confidence: Raster | None, raster: Raster) -> RasterReference | None:
    if confidence is None:
        return None
    if len(confidence.bands) > 1:
        raise LandsightError(
            tr(
                "CONFIDENCE must have one band, but {confidence} has {count}. Give the confidence raster that was "
                "made with the map.",
                confidence=confidence.name,
                count=len(confidence.bands),
            )
        )
    return align_raster(confidence, raster, as_codes=False)


def _legend_of_map(raster: Raster, codes: Codes, class_map: ClassMap) -> Legend:
    """The map's classes. A map of ours gives all those of its legend, so that every sheet gets the same fields."""
    classes = class_map.classes_of(codes.values)
    if not classes:
        raise LandsightError(
            tr("{raster} holds only nodata, so it has no stands. Check its nodata value.", raster=raster.name)
        )
    if codes.is_ours:
        classes.update(codes.legend)
    if len(classes) > MAX_CLASSES:
        raise too_many_values(raster.name, MAX_CLASSES)
    return complete(classes, class_map.legend, codes.legend)


def _with_mixed(raster: Raster, codes: Codes, pixel_legend: Legend) -> tuple[Legend, mixed.ForestTypes]:
    """Finds the map's forest types, and adds a class for mixed forest to its legend if it has none."""
    type_of = forest_types(codes)
    legend = dict(pixel_legend)
    if not any(type_of.get(value) == MIXED.value for value in legend):
        value = max(legend) + 1 if MIXED.value in legend else MIXED.value
        legend[value] = Entry(value, MIXED.name, MIXED.colour)
        type_of = type_of | {value: MIXED.value}
    types = np.array([0, *(type_of.get(value, 0) for value in legend)])
    if _DECIDUOUS not in types or _CONIFEROUS not in types:
        names = ", ".join(entry.name for entry in pixel_legend.values())
        raise LandsightError(
            tr(
                "MIXED needs a deciduous and a coniferous class, but the classes of {raster} are: {names}. Name them "
                "Deciduous and Coniferous in the layer's style, or untick MIXED.",
                raster=raster.name,
                names=names,
            )
        )
    is_mixed = types == MIXED.value
    return legend, mixed.ForestTypes(
        deciduous_halves=(2 * (types == _DECIDUOUS) + is_mixed).astype(np.uint8),
        coniferous_halves=(2 * (types == _CONIFEROUS) + is_mixed).astype(np.uint8),
        deciduous=int(np.argmax(types == _DECIDUOUS)),
        coniferous=int(np.argmax(types == _CONIFEROUS)),
        mixed=int(np.argmax(is_mixed)),
    )


def _log_hectares(stands: Stands, settings: StandSettings, progress: Progress) -> None:
    """Logs what each class has gained or lost by the minimum area."""
    classes, areas = stands.regions.graph.classes, stands.regions.areas
    as_pixels = np.asarray(stands.regions.tally.sum(axis=0)).ravel()
    for index, entry in enumerate(stands.legend.values(), 1):
        progress.info(
            tr(
                "{name}: {hectares:,.2f} ha in stands ({count:,}), and {mapped:,.2f} ha in the map's pixels.",
                name=shown_name(entry.name),
                hectares=areas[classes == index].sum() / SQUARE_METRES_PER_HECTARE,
                count=int((classes == index).sum()),
                mapped=as_pixels[index] / SQUARE_METRES_PER_HECTARE,
            )
        )
    if islands := int(is_below(areas[stands.indices], settings.minimum_hectares).sum()):
        progress.info(tr("Stands below the minimum area, with only nodata round them: {count:,}.", count=islands))
