"""Coordinate systems, and the true size of pixels and polygons on the ground."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from osgeo import osr

from ..errors import LandsightError
from ..language import tr
from .grid import Bounds, Grid, Window
from .session import gdal_errors

# Within this, grid areas are kept: they are what national statistics and other tools report.
TOLERATED_DISTORTION = 0.005
# Straight edges may curve in another CRS, so bounds are transformed as this many points each way.
_BOUNDS_POINTS = 21
# Rows and columns of the points at which pixels are measured: a few to detect distortion, and more to map it.
_COARSE_LATTICE = (3, 3)
_FINE_LATTICE = (129, 33)
# Keeps a position on the lattice's far edge inside its last cell.
_JUST_BELOW_ONE = 1 - 1e-12
# The grid that is laid over points to measure their areas: its pixels along the longer side, and its smallest pixel.
_MEASURING_PIXELS = 4096
_SMALLEST_PIXEL_DEGREES = 1e-5  # about a metre
_SMALLEST_PIXEL_UNITS = 1.0


def spatial_reference(crs: str) -> osr.SpatialReference:
    """Parses a CRS, such as WKT or "EPSG:5186". Its axes are always x (east) and then y (north)."""
    with gdal_errors(tr("read a coordinate system")):
        reference = osr.SpatialReference()
        reference.SetFromUserInput(crs)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


@lru_cache(maxsize=256)
def same_crs(first: str, second: str) -> bool:
    """Tells whether two texts describe the same CRS. An unknown (empty) CRS equals only another unknown one."""
    if first == second or not first or not second:
        return first == second
    return bool(spatial_reference(first).IsSame(spatial_reference(second)))


def require_comparable(first: str, first_name: str, second: str, second_name: str) -> None:
    """Refuses two layers of which only one has a CRS.

    Two layers without a CRS may share coordinates; for one alone, a CRS would have to be guessed.
    """
    if bool(first) != bool(second):
        lacking, other = (second_name, first_name) if first else (first_name, second_name)
        raise LandsightError(
            tr(
                "{lacking} has no coordinate reference system, so it cannot be laid over {other}. Assign it one "
                "(Layer Properties > Source, or the algorithm 'Assign projection').",
                lacking=lacking,
                other=other,
            )
        )


def transform_points(points: np.ndarray, source: str, target: str) -> np.ndarray:
    """Transforms (n, 2) points into another CRS. Points that have no place in the target become infinite."""
    if same_crs(source, target) or not len(points):
        return points
    with gdal_errors(tr("transform between the layers' coordinate systems")):
        transformation = osr.CoordinateTransformation(spatial_reference(source), spatial_reference(target))
    with osr.ExceptionMgr(useExceptions=False):
        return np.array(transformation.TransformPoints(points))[:, :2]


def transform_bounds(bounds: Bounds, source: str, target: str) -> Bounds | None:
    """The rectangle in the target CRS that holds `bounds`, or None if no part of them has a place there."""
    if same_crs(source, target):
        return bounds
    left, bottom, right, top = bounds
    x, y = np.meshgrid(np.linspace(left, right, _BOUNDS_POINTS), np.linspace(bottom, top, _BOUNDS_POINTS))
    points = transform_points(np.column_stack([x.ravel(), y.ravel()]), source, target)
    points = points[np.isfinite(points).all(1)]
    return (*points.min(0).tolist(), *points.max(0).tolist()) if len(points) else None


def _ground_steps(grid: Grid, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Measures a step of one column and a step of one row on the ellipsoid, at each of n positions.

    Each result is (n, 2), in metres east and north. Returns None for a CRS that is not tied to the Earth.
    """
    reference = spatial_reference(grid.crs)
    if not (reference.IsProjected() or reference.IsGeographic()):
        return None
    geographic = reference.CloneGeogCS()
    # Half a pixel to the left, to the right, up and down.
    offsets = np.array([[-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]])
    x, y = grid.to_world(columns[:, None] + offsets[:, 0], rows[:, None] + offsets[:, 1])
    angles = transform_points(np.column_stack([x.ravel(), y.ravel()]), grid.crs, geographic.ExportToWkt())
    angles = angles.reshape(-1, 4, 2) * geographic.GetAngularUnits()  # longitude and latitude in radians
    major, minor = geographic.GetSemiMajor(), geographic.GetSemiMinor()
    eccentricity_squared = 1 - (minor / major) ** 2
    with np.errstate(invalid="ignore"):
        latitude = angles[:, :, 1].mean(1)
        # Metres to a radian: the radius of the parallel, and the radius of curvature of the meridian.
        latitude_term = 1 - eccentricity_squared * np.sin(latitude) ** 2
        parallel_radius = major * np.cos(latitude) / latitude_term**0.5
        meridian_radius = minor**2 / major / latitude_term**1.5
        radii = np.column_stack([parallel_radius, meridian_radius])
        # Wrapped, so that a step across the 180th meridian stays small.
        steps = (angles[:, 1::2] - angles[:, ::2] + np.pi) % (2 * np.pi) - np.pi
    return steps[:, 0] * radii, steps[:, 1] * radii


def _is_distorted(true: np.ndarray, nominal: np.ndarray | float) -> bool:
    return bool((np.abs(true / nominal - 1) > TOLERATED_DISTORTION).any())


def pixel_size(grid: Grid) -> tuple[float, float] | None:
    """The height and width of the middle pixel in metres on the ground, or None without a CRS."""
    if not grid.crs:
        return None
    _, a, b, _, c, d = grid.transform
    size = np.hypot([b, a], [d, c]) * spatial_reference(grid.crs).GetLinearUnits()
    steps = _ground_steps(grid, np.array([grid.width / 2]), np.array([grid.height / 2]))
    if steps is not None:
        column_steps, row_steps = steps
        east, north = np.array([row_steps[0], column_steps[0]]).T
        true_size = np.hypot(east, north)
        if _is_distorted(true_size, size):
            size = true_size
    height, width = size
    return float(height), float(width)


@dataclass(frozen=True)
class PixelAreas:
    """The square metres of a grid's pixels: one value, or a lattice of values where the CRS distorts areas.

    The lattice runs evenly from the first pixel's centre to the last one's. `height` and `width` are the grid's.
    """

    lattice: np.ndarray
    height: int
    width: int

    @property
    def constant(self) -> float | None:
        """The area of every pixel, or None if it varies."""
        return float(self.lattice.item()) if self.lattice.size == 1 else None

    def at(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The area of a pixel at each fractional column and row, interpolated bilinearly in the lattice."""
        if self.constant is not None:
            return np.full(len(rows), self.constant)
        cells_down, cells_across = np.array(self.lattice.shape) - 1
        y = np.clip((rows - 0.5) / max(self.height - 1, 1), 0, _JUST_BELOW_ONE) * cells_down
        x = np.clip((columns - 0.5) / max(self.width - 1, 1), 0, _JUST_BELOW_ONE) * cells_across
        top, left = y.astype(int), x.astype(int)
        left_weight, right_weight = 1 - x + left, x - left
        upper = self.lattice[top, left] * left_weight + self.lattice[top, left + 1] * right_weight
        lower = self.lattice[top + 1, left] * left_weight + self.lattice[top + 1, left + 1] * right_weight
        return upper * (1 - y + top) + lower * (y - top)

    def of_runs(self, window: Window, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The square metres of runs of pixels, which start at these positions in the flattened window."""
        if self.constant is not None:
            return lengths * self.constant
        rows, columns = np.divmod(starts, window.width)
        return np.asarray(lengths * self.at(window.left + columns + lengths / 2, window.top + rows + 0.5))


def pixel_areas(grid: Grid) -> PixelAreas | None:
    """The ground areas of a grid's pixels, or None without a CRS, because its units are then unknown.

    >>> pixel_areas(Grid(10, 10, (200_000, 2, 0, 500_000, 0, -2), "EPSG:5186")).constant
    4.0
    """
    if not grid.crs:
        return None
    _, a, b, _, c, d = grid.transform
    nominal = abs(a * d - b * c) * spatial_reference(grid.crs).GetLinearUnits() ** 2
    for shape in (_COARSE_LATTICE, _FINE_LATTICE):
        areas = _true_areas(grid, shape)
        if areas is None or not _is_distorted(areas, nominal):
            return PixelAreas(np.full((1, 1), nominal), grid.height, grid.width)
        lattice = np.nan_to_num(areas)
    return PixelAreas(lattice, grid.height, grid.width)


def _true_areas(grid: Grid, shape: tuple[int, int]) -> np.ndarray | None:
    """The square metres of a pixel on the ellipsoid, at a lattice of this shape over the grid."""
    rows, columns = np.meshgrid(
        np.linspace(0.5, grid.height - 0.5, shape[0]), np.linspace(0.5, grid.width - 0.5, shape[1]), indexing="ij"
    )
    steps = _ground_steps(grid, columns.ravel(), rows.ravel())
    if steps is None:
        return None
    # The two steps span a parallelogram, whose area is their cross product.
    across, down = steps
    return np.abs(across[:, 0] * down[:, 1] - across[:, 1] * down[:, 0]).reshape(shape)


def square_metres_per_unit(points: np.ndarray, crs: str) -> np.ndarray:
    """The square metres that one square unit of the CRS covers at each of (n, 2) points, or NaN without a CRS."""
    if not crs or not len(points):
        return np.full(len(points), np.nan)
    low, high = points.min(0), points.max(0)
    smallest = _SMALLEST_PIXEL_DEGREES if spatial_reference(crs).IsGeographic() else _SMALLEST_PIXEL_UNITS
    step = max(float((high - low).max()) / _MEASURING_PIXELS, smallest)
    width, height = ((high - low) // step + 1).astype(int).tolist()
    grid = Grid(height, width, (low[0], step, 0, low[1], 0, step), crs)
    areas = pixel_areas(grid)
    if areas is None:
        return np.full(len(points), np.nan)
    return areas.at(*grid.to_pixels(*points.T)) / step**2
