"""Sample points: drawing them from a map with their design, and reading them back once labelled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.ground import require_comparable, transform_bounds
from ..labels.classmap import LOWEST_CLASS, Code
from ..labels.codes import as_codes, codes_in_field, field_notes, find_code_field
from ..labels.matching import Codes
from ..labels.raster_reference import align_raster
from ..labels.reference import in_part
from ..labels.window_labels import NoOverlap
from ..language import tr
from ..legend import Legend, complete
from ..options import DEFAULT_POINTS, MAX_POINTS
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from .census import Request, take_census
from .sampling import DEFAULT_MINIMUM, allocate, sample_size

# The fields that carry a design. At most ten letters, for shapefiles.
LABEL, DESIGN, STRATUM, STRATUM_SHARE = "label", "design", "stratum", "area_share"


@dataclass(frozen=True)
class Plan:
    design: str = "stratified"
    points: int = DEFAULT_POINTS
    standard_error: float | None = None  # of overall accuracy; overrules `points`
    expected_accuracy: tuple[float, ...] = (0.8,)  # one, or one for each class
    minimum: int | None = None  # per stratum
    seed: int = 0


@dataclass(frozen=True)
class Drawn:
    x: np.ndarray
    y: np.ndarray
    strata: np.ndarray
    shares: np.ndarray  # of each point's stratum
    legend: Legend


def draw_points(raster: Raster, plan: Plan, progress: Progress = SILENT) -> Drawn:
    """At pixel centres, in random order, so that labelling any first part of them is still a random sample."""
    if not all(0 < accuracy < 1 for accuracy in plan.expected_accuracy):
        raise LandsightError("EXPECTED_ACCURACY must be fractions between 0 and 1, such as 0.8.")
    stratified, minimum = plan.design == "stratified", DEFAULT_MINIMUM if plan.minimum is None else max(plan.minimum, 2)
    most = plan.points
    if plan.standard_error:
        most = max(sample_size(1, accuracy, plan.standard_error) for accuracy in plan.expected_accuracy)
    if most > MAX_POINTS:
        raise LandsightError(
            f"That would take {most:,} points; the limit is {MAX_POINTS:,}. Ask for fewer, or a larger error."
        )
    request = Request(max(most, minimum), stratified, plan.seed)
    census = take_census([align_raster(raster, raster, as_codes=False)], None, request, progress)
    classes = sorted(value for value, _ in census.pixels[0] if value >= LOWEST_CLASS)
    if not classes:
        raise LandsightError(f"{raster.name} has only nodata, so there is nowhere to put points.")
    pixels = np.array([census.pixels[0][value, value] for value in classes])
    sizes = np.array([(census.square_metres or census.pixels)[0][value, value] for value in classes], float)
    shares, total = sizes / sizes.sum(), plan.points
    if plan.standard_error:
        if len(plan.expected_accuracy) not in (1, len(classes)):
            raise LandsightError(
                f"EXPECTED_ACCURACY has {len(plan.expected_accuracy)} values and the map {len(classes)} classes. "
                "Give one value, or one for each class."
            )
        pooled = float(np.sum(shares * plan.expected_accuracy))
        total = sample_size(shares, plan.expected_accuracy if stratified else pooled, plan.standard_error)
    if stratified:
        # The default minimum gives way to a small count that the user asked for.
        if plan.minimum is None and not plan.standard_error:
            minimum = int(np.clip(total // len(classes), 2, minimum))
        counts = allocate(total, shares, minimum, pixels)
        if counts.sum() > total:
            progress.warn(
                f"Drawing {counts.sum()} points, not {total}, so that each class gets its minimum of {minimum}."
            )
        progress.info("Points by class: " + ", ".join(f"{v}: {n}" for v, n in zip(classes, counts, strict=True)) + ".")
        rows = np.concatenate(
            [census.samples[value].rows[:count] for value, count in zip(classes, counts, strict=True)]
        )
        strata, weights = rows[:, 2], np.repeat(shares, counts)
    else:
        rows = census.samples[0].rows[:total]
        strata, weights = np.zeros(len(rows), int), np.ones(len(rows))
    order = np.random.default_rng(plan.seed).permutation(len(rows))
    x, y = raster.grid.to_world(rows[order, 1] + 0.5, rows[order, 0] + 0.5)
    return Drawn(
        x, y, strata[order], weights[order], complete(raster.legend if raster.is_ours else classes, raster.legend)
    )


@dataclass(frozen=True)
class LabelledPoints:
    """Every part of a multipoint is a point."""

    x: np.ndarray
    y: np.ndarray
    pixels: np.ndarray  # (points, 2) rows and columns
    on_grid: np.ndarray
    labels: list[Code | None]
    codes: Codes
    strata: np.ndarray | None  # indices into `shares`, for points that carry a design
    shares: np.ndarray
    notes: list[str]


def read_points(
    source: Features, target: Raster, field: str, part: str = "all", progress: Progress = SILENT
) -> LabelledPoints:
    require_comparable(source.crs, source.name, target.grid.crs, target.name)
    carried = [source.find_field(name) or "" for name in (DESIGN, STRATUM, STRATUM_SHARE)]
    field = find_code_field(source, field)
    batch = source.read([field, *(carried[1:] if all(carried) else ())], target.grid.crs, None, progress)
    coordinates, owners = shapely.get_coordinates(batch.geometries, return_index=True)
    columns, rows = np.floor(np.nan_to_num(target.grid.to_pixels(*coordinates.T), nan=-1, posinf=-1, neginf=-1))
    on_grid = (rows >= 0) & (rows < target.grid.height) & (columns >= 0) & (columns < target.grid.width)
    if not on_grid.any():
        raise NoOverlap(
            source.name, source.bounds and transform_bounds(source.bounds, source.crs, target.grid.crs), target
        )
    pixels = np.where(on_grid[:, None], np.column_stack([rows, columns]), -1).astype(int)
    on_grid &= in_part(pixels[:, 1], pixels[:, 0], target.grid, part)
    labels = as_codes([batch.columns[0][owner] for owner in owners])
    codes = codes_in_field(source, field, (label for label, kept in zip(labels, on_grid, strict=True) if kept))
    if not codes.values:
        raise LandsightError(
            f"No point of {source.name} on the map has a label. Fill in its field '{field}', or set FIELD."
        )
    notes = field_notes(source, [field], 0)
    if without := len(batch.geometries) - len(np.unique(owners)):
        notes.append(tr("Features without a usable geometry: {count}.", count=without))
    strata, shares = _design(source.name, batch.columns[1:], owners) if all(carried) else (None, np.ones(1))
    return LabelledPoints(coordinates[:, 0], coordinates[:, 1], pixels, on_grid, labels, codes, strata, shares, notes)


def _design(name: str, columns: list[list[object]], owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        pairs, strata = np.unique(np.array(columns, float).T[owners], axis=0, return_inverse=True)
    except ValueError:
        pairs = np.full((1, 2), np.nan)
    if np.isnan(pairs).any() or len(set(pairs[:, 0])) != len(pairs):
        raise LandsightError(
            f"Some points of {name} were added by hand or come from another sample: their '{STRATUM}' or "
            f"'{STRATUM_SHARE}' is empty or differs. Remove them, or remove the field "
            f"'{DESIGN}' to have all the points "
            "post-stratified."
        )
    if abs(pairs[:, 1].sum() - 1) > 1e-4:
        raise LandsightError(
            f"The strata in {name} cover {pairs[:, 1].sum():.1%} of the sampled map, so a whole stratum has no point. "
            "Remove any filter from the layer, or draw the sample again."
        )
    return strata.ravel(), pairs[:, 1]
