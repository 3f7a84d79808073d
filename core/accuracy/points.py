"""Draws sample points from a map, for someone to label. `labelled_points.py` reads them back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Grid
from ..labels.classmap import LOWEST_CLASS
from ..labels.raster_reference import align_raster
from ..language import tr
from ..legend import Legend, complete
from ..options import DEFAULT_POINTS, MAX_POINTS
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from .census import Request, take_census
from .sampling import DEFAULT_MINIMUM, FEWEST_FOR_VARIANCE, allocate, sample_size
from .tally import WHOLE_MAP

# The fields that carry a design. At most ten letters, for shapefiles.
NUMBER, LABEL, DESIGN, STRATUM, STRATUM_SHARE = "point", "label", "design", "stratum", "area_share"
# Format 2 of sample points adds these: 1 where the labeller could not tell, and the pixel's outline as WKT.
UNSURE, PIXEL = "unsure", "pixel"


@dataclass(frozen=True)
class Plan:
    """The sample that the user asks for."""

    design: str = "stratified"  # by map class, or "simple"
    points: int = DEFAULT_POINTS
    standard_error: float | None = None  # of overall accuracy; overrules `points`
    expected_accuracy: tuple[float, ...] = (0.8,)  # one, or one for each class
    minimum: int | None = None  # per stratum
    seed: int = 0

    @property
    def is_stratified(self) -> bool:
        """Whether each class of the map is sampled by itself."""
        return self.design == "stratified"


@dataclass(frozen=True)
class Drawn:
    """Points in the map's CRS, with what is needed to weight them later."""

    x: np.ndarray
    y: np.ndarray
    strata: np.ndarray  # each point's map class, or 0 in a simple sample
    shares: np.ndarray  # of each point's stratum
    legend: Legend  # the classes to offer as labels


def draw_points(raster: Raster, plan: Plan, progress: Progress = SILENT) -> Drawn:
    """Draws a random sample of a class raster's pixel centres.

    The points are in random order, so that labelling any first part of them is still a random sample.
    """
    if not all(0 < accuracy < 1 for accuracy in plan.expected_accuracy):
        raise LandsightError(tr("EXPECTED_ACCURACY must be fractions between 0 and 1, such as 0.8."))
    # The classes' areas are known only after the census, so it draws as many as any one stratum could need.
    request = Request(points=max(_most_points(plan), _minimum(plan)), stratified=plan.is_stratified, seed=plan.seed)
    census = take_census([align_raster(raster, raster, as_codes=False)], None, request, progress)

    classes = sorted(value for value, _ in census.pixels[0] if value >= LOWEST_CLASS)
    if not classes:
        raise LandsightError(tr("{raster} has only nodata, so there is nowhere to put points.", raster=raster.name))
    # With no reference, the census pairs the map with itself.
    pixels = np.array([census.pixels[0][value, value] for value in classes])
    sizes = np.array([census.sizes[0][value, value] for value in classes], float)
    shares = sizes / sizes.sum()
    total = _total_points(plan, shares)

    if plan.is_stratified:
        counts = _points_by_class(plan, total, shares, pixels, progress)
        by_class = dict(zip(classes, counts, strict=True))
        progress.info(
            tr("Points by class: ") + ", ".join(f"{value}: {count}" for value, count in by_class.items()) + "."
        )
        drawn = np.concatenate([census.samples[value].rows[:count] for value, count in by_class.items()])
        strata = drawn[:, 2]
        stratum_shares = np.repeat(shares, counts)
    else:
        drawn = census.samples[WHOLE_MAP].rows[:total]
        strata = np.zeros(len(drawn), int)
        stratum_shares = np.ones(len(drawn))

    order = np.random.default_rng(plan.seed).permutation(len(drawn))
    rows, columns = drawn[order, 0], drawn[order, 1]
    x, y = raster.grid.to_world(columns + 0.5, rows + 0.5)
    legend = complete(raster.legend if raster.is_ours else classes, raster.legend)
    return Drawn(x=x, y=y, strata=strata[order], shares=stratum_shares[order], legend=legend)


def pixel_outline(x: float, y: float, grid: Grid) -> str:
    """The WKT of the grid's pixel whose centre is at x and y. It is short enough for a shapefile's field.

    >>> pixel_outline(1, 1, Grid(1, 1, (0, 2, 0, 2, 0, -2)))
    'POLYGON((0 2,2 2,2 0,0 0,0 2))'
    """
    _, a, b, _, c, d = grid.transform
    steps = ((-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5))
    corners = (f"{x + a * across + b * down:.12g} {y + c * across + d * down:.12g}" for across, down in steps)
    return f"POLYGON(({','.join(corners)}))"


def is_ticked(value: object) -> bool:
    """Whether a field says yes, as a number, a truth value or the text that a CSV file makes of them."""
    return str(value).strip().casefold() in ("1", "1.0", "true", "yes")


def _minimum(plan: Plan) -> int:
    """The fewest points that a stratum should get."""
    return DEFAULT_MINIMUM if plan.minimum is None else max(plan.minimum, FEWEST_FOR_VARIANCE)


def _most_points(plan: Plan) -> int:
    """The most points that the plan can ask for, whatever the classes' areas. Too many are refused."""
    most = plan.points
    if plan.standard_error:
        most = max(sample_size(1, accuracy, plan.standard_error) for accuracy in plan.expected_accuracy)
    if most > MAX_POINTS:
        raise LandsightError(
            tr(
                "That would take {most:,} points; the limit is {max_points:,}. Ask for fewer, or a larger error.",
                most=most,
                max_points=MAX_POINTS,
            )
        )
    return most


def _total_points(plan: Plan, shares: np.ndarray) -> int:
    """The points that the plan asks for, given each class's share of the area."""
    if not plan.standard_error:
        return plan.points
    if len(plan.expected_accuracy) not in (1, len(shares)):
        raise LandsightError(
            tr(
                "EXPECTED_ACCURACY has {values} values and the map {classes} classes. Give one value, or one for each "
                "class.",
                values=len(plan.expected_accuracy),
                classes=len(shares),
            )
        )
    if plan.is_stratified:
        return sample_size(shares, plan.expected_accuracy, plan.standard_error)
    overall_accuracy = float(np.sum(shares * plan.expected_accuracy))
    return sample_size(shares, overall_accuracy, plan.standard_error)


def _points_by_class(plan: Plan, total: int, shares: np.ndarray, pixels: np.ndarray, progress: Progress) -> np.ndarray:
    """Shares the points among the classes, given each one's share of the area and its number of pixels."""
    minimum = _minimum(plan)
    # The default minimum gives way to a small count that the user asked for.
    if plan.minimum is None and not plan.standard_error:
        minimum = int(np.clip(total // len(shares), FEWEST_FOR_VARIANCE, minimum))
    counts = allocate(total, shares, minimum, available=pixels)
    if counts.sum() > total:
        progress.warn(
            tr(
                "Drawing {count} points, not {total}, so that each class gets its minimum of {minimum}.",
                count=counts.sum(),
                total=total,
                minimum=minimum,
            )
        )
    return counts
