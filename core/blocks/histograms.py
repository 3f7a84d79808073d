"""How much of each class lies in each block, from a class raster or from land-cover polygons."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from ..arithmetic import cross_table, ranges
from ..errors import LandsightError
from ..geo.features import Features
from ..geo.geometry import Repairs, clean_polygons, in_threads, without_overlaps
from ..geo.grid import Grid, Window, extent_text
from ..geo.ground import pixel_areas, require_comparable, square_metres_per_unit, transform_bounds
from ..geo.scanline import Outlines
from ..labels.classmap import LOWEST_CLASS, UNMATCHED, ClassMap, listed, warn_of_unmatched
from ..labels.codes import as_codes, codes_in_field, field_notes, find_code_field
from ..labels.matching import Codes, as_given
from ..labels.raster_reference import align_raster
from ..labels.window_labels import WindowLabels, recode, too_many_values
from ..legend import MAX_CLASSES, Legend, complete
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..runtime.engine import run_tasks

_PIXELS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Histograms:
    legend: Legend
    suffixes: list[str]  # for field names: the class, or the code where that is text
    shares: np.ndarray  # (blocks, classes); NaN for a block with no cover
    covered: np.ndarray  # square metres; NaN without a CRS
    pixels: np.ndarray | None  # with a class, for a raster cover


def block_histograms(
    blocks: Features,
    cover: Raster | Features,
    field: str = "",
    table: ClassMap | None = None,
    progress: Progress = SILENT,
) -> Histograms:
    crs, bounds = (cover.grid.crs, cover.grid.bounds()) if isinstance(cover, Raster) else (cover.crs, cover.bounds)
    require_comparable(blocks.crs, blocks.name, crs, cover.name)
    for layer in (blocks, cover):
        if isinstance(layer, Features) and layer.kind != "polygon":
            raise LandsightError(f"{layer.name} holds {layer.kind} features, but polygons are needed.")
    if isinstance(cover, Raster):
        amounts, covered, class_map, codes = _from_raster(blocks, cover, table, progress)
    else:
        amounts, covered, class_map, codes = _from_polygons(blocks, cover, field, table, progress)
    warn_of_unmatched(class_map.codes_giving(UNMATCHED, codes.values), progress, "cover")
    if not amounts:
        own = blocks.bounds and transform_bounds(blocks.bounds, blocks.crs, crs)
        raise LandsightError(
            f"No block of {blocks.name} ({extent_text(own) if own else 'empty'}) overlaps a class of {cover.name} "
            f"({extent_text(bounds) if bounds else 'empty'}; codes met: {listed(codes.values)}). "
            "Check the layers' CRS, and any CLASS_MAP."
        )
    # A table's classes all get a field, so that one table gives every city the same fields.
    legend = complete({*amounts, *(table.legend if table else ())}, class_map.legend, codes.legend)
    shares = np.column_stack([amounts.pop(value, np.zeros(len(covered))) for value in legend]).astype(float, copy=False)
    totals = shares.sum(1)
    with np.errstate(invalid="ignore"):
        shares /= totals[:, None]
    if empty := int((totals == 0).sum()):
        progress.warn(f"Blocks with no cover, kept with NULL shares: {empty}.")
    words = {} if table else {value: code for code, value in class_map.classes.items()}
    suffixes = ["_".join(str(words.get(value, value)).split()) for value in legend]
    return Histograms(legend, suffixes, shares, covered, totals.astype(np.int64) if isinstance(cover, Raster) else None)


def _cleaned(layer: Features, crs: str, progress: Progress) -> Iterator[np.ndarray]:
    repairs = Repairs()
    for batch in layer.batches([], crs, None, progress):
        yield clean_polygons(batch.geometries, repairs)
    for note in repairs.notes():
        progress.info(f"{layer.name}: {note}")


def _add(amounts: dict[int, np.ndarray], count: int, classes: list[int], blocks: np.ndarray, table: np.ndarray) -> None:
    for value, column in zip(classes, table.T, strict=True):
        if value >= LOWEST_CLASS and column.any():
            if value not in amounts:
                amounts[value] = np.zeros(count, table.dtype)
            amounts[value][blocks] += column
    if len(amounts) > MAX_CLASSES:
        raise too_many_values("The cover", MAX_CLASSES)


def _from_raster(
    blocks: Features, cover: Raster, table: ClassMap | None, progress: Progress
) -> tuple[dict[int, np.ndarray], np.ndarray, ClassMap, Codes]:
    """A block gets the pixels whose centres it holds or, if it holds none, the pixel that it lies in."""
    aligned, grid = align_raster(cover, cover), cover.grid
    class_map = as_given(aligned.codes(sample_only=True), table)
    parts, areas, anchors, count = [Outlines.of(np.empty(0, object), grid)], [np.empty(0)], [np.empty((0, 2))], 0
    for shapes in _cleaned(blocks, grid.crs, progress.part(0, 0.3)):
        parts.append(Outlines.of(shapes, grid, count))
        areas.append(shapely.area(shapes) / abs(np.linalg.det(np.reshape(grid.transform, (2, 3))[:, 1:])))
        anchors.append(_anchors(shapes, areas[-1], grid))
        count += len(shapes)
    outlines, sizes, anchor = Outlines.joined(parts), np.concatenate(areas), np.concatenate(anchors)
    del parts
    amounts: dict[int, np.ndarray] = {}
    held, found = np.zeros(count, np.int64), set()

    def count_in(outlines: Outlines, progress: Progress) -> None:
        windows = [window for window in cover.windows() if window.meets(outlines.boxes).any()]
        tasks = zip(windows, aligned.labels_in(windows, class_map), outlines.by_window(windows), strict=True)
        for _, (owners, classes, counts, codes) in run_tasks(_count_window, tasks, progress, count=len(windows)):
            _add(amounts, count, classes, owners, counts)
            held[owners] += counts.sum(1)
            found.update(codes)

    count_in(outlines, progress.part(0.3, 0.95))
    tiny = np.flatnonzero((held == 0) & (sizes > 0) & np.isfinite(anchor).all(1))
    squares = np.full(count, None, object)
    squares[tiny] = shapely.box(*np.floor(anchor[tiny]).T, *np.floor(anchor[tiny]).T + 1)
    count_in(Outlines.of(squares, Grid(grid.height, grid.width, (0, 1, 0, 0, 0, 1))), progress.part(0.95, 1))
    covered = sum(amounts.values(), np.zeros(count))
    covered[tiny] *= np.minimum(sizes[tiny], 1)
    ground = pixel_areas(grid)
    return (
        amounts,
        covered * (ground.at(*np.nan_to_num(anchor).T) if ground else np.nan),
        class_map,
        aligned.with_values(found),
    )


def _anchors(shapes: np.ndarray, sizes: np.ndarray, grid: Grid) -> np.ndarray:
    """A column and a row for each block: inside it, if it is thin enough that it may miss every pixel centre."""
    boxes = shapely.bounds(shapes)
    points = (boxes[:, :2] + boxes[:, 2:]) / 2
    # With far more area than outline, in pixels, it is sure to hold one, and the costly point is spared.
    thin = sizes < 2 * shapely.length(shapes) / np.abs(np.reshape(grid.transform, (2, 3))[:, 1:]).sum(0).min()
    points[thin] = shapely.get_coordinates(shapely.point_on_surface(shapes[thin]))
    return np.column_stack(grid.to_pixels(*points.T))


def _count_window(
    task: tuple[Window, WindowLabels, Outlines],
) -> tuple[np.ndarray, list[int], np.ndarray, set[int | str]]:
    window, piece, outlines = task
    blocks, owners = np.unique(outlines.owners, return_inverse=True)
    spans = outlines.owned_by(owners).spans(window)
    cover = recode(piece, piece.cells())
    index, lengths = cover.index.ravel(), spans.ends - spans.starts
    counts = np.zeros((len(blocks), len(cover.table)), np.int64)
    # In portions: overlapping blocks can hold many times the window's pixels.
    ends = np.cumsum(lengths)
    borders = np.searchsorted(ends, np.arange(0, lengths.sum() + _PIXELS_AT_ONCE, _PIXELS_AT_ONCE), "right")
    for first, last in zip([0, *borders], borders, strict=False):
        part = slice(first, last)
        pixels = index.take(ranges(spans.starts[part], lengths[part]))
        counts += cross_table(np.repeat(spans.owners[part], lengths[part]), pixels, counts.shape)
    return blocks, cover.table.tolist(), counts, cover.codes


def _from_polygons(
    blocks: Features, cover: Features, field: str, table: ClassMap | None, progress: Progress
) -> tuple[dict[int, np.ndarray], np.ndarray, ClassMap, Codes]:
    """By exact areas of intersection."""
    field, repairs = find_code_field(cover, field), Repairs()
    near = blocks.bounds and transform_bounds(blocks.bounds, blocks.crs, cover.crs)
    batch = cover.read([field], cover.crs, near, progress.part(0, 0.1))
    values = as_codes(batch.columns[0])
    codes = codes_in_field(cover, field, values)
    class_map = as_given(codes, table)
    classes = np.array([class_map.class_of(code) for code in values], np.int64)
    kept = classes >= LOWEST_CLASS
    patches, cut = without_overlaps(clean_polygons(batch.geometries[kept], repairs), progress.part(0.1, 0.4))
    for note in field_notes(cover, [field], values.count(None)) + repairs.notes():
        progress.info(note)
    if cut:
        progress.warn(f"Cover polygons overlap. The smaller one keeps the ground, and {cut} larger ones were cut.")
    present, index = np.unique(classes[kept], return_inverse=True)
    if len(present) > MAX_CLASSES:
        raise too_many_values(f"The field {field} of {cover.name}", MAX_CLASSES)
    tree, tables, centres = shapely.STRtree(patches), [np.empty((0, len(present)))], [np.empty((0, 2))]
    for shapes in _cleaned(blocks, cover.crs, progress.part(0.4, 1)):
        own, other = tree.query(shapes, predicate="intersects")
        areas = in_threads(_shared_area, shapes[own], patches[other], progress=progress.quiet())
        tables.append(cross_table(own, index[other], (len(shapes), len(present)), areas))
        centres.append(shapely.bounds(shapes).reshape(-1, 2, 2).mean(1))
    areas, middle = np.concatenate(tables), np.concatenate(centres)
    covered = areas.sum(1)
    covered[covered > 0] *= square_metres_per_unit(middle[covered > 0], cover.crs)
    amounts: dict[int, np.ndarray] = {}
    _add(amounts, len(areas), present.tolist(), np.arange(len(areas)), areas)
    return amounts, covered, class_map, codes


def _shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(shapely.area(shapely.intersection(first, second)))
