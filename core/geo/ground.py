"""Coordinate systems, and the true size of pixels and polygons on the ground."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from osgeo import osr

from ..errors import LandsightError
from .grid import Bounds, Grid
from .session import gdal_errors

# Within this, grid areas are kept: they are what national statistics and other tools report.
TOLERATED_DISTORTION = 0.005


def spatial_reference(crs: str) -> osr.SpatialReference:
    with gdal_errors("read a coordinate system"):
        reference = osr.SpatialReference()
        reference.SetFromUserInput(crs)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


@lru_cache(maxsize=256)
def same_crs(first: str, second: str) -> bool:
    if first == second or not first or not second:
        return first == second
    return bool(spatial_reference(first).IsSame(spatial_reference(second)))


def require_comparable(first: str, first_name: str, second: str, second_name: str) -> None:
    """Two layers without a CRS may share coordinates; for one alone, a CRS would have to be guessed."""
    if bool(first) != bool(second):
        lacking, other = (second_name, first_name) if first else (first_name, second_name)
        raise LandsightError(
            f"{lacking} has no coordinate reference system, so it cannot be laid over {other}. "
            "Assign it one (Layer Properties > Source, or the algorithm 'Assign projection')."
        )


def transform_points(points: np.ndarray, source: str, target: str) -> np.ndarray:
    """For an (n, 2) array. Points that have no place in the target become infinite."""
    if same_crs(source, target) or not len(points):
        return points
    with gdal_errors("transform between the layers' coordinate systems"):
        transformation = osr.CoordinateTransformation(spatial_reference(source), spatial_reference(target))
    with osr.ExceptionMgr(useExceptions=False):
        return np.array(transformation.TransformPoints(points))[:, :2]


def transform_bounds(bounds: Bounds, source: str, target: str) -> Bounds | None:
    if same_crs(source, target):
        return bounds
    x, y = np.meshgrid(np.linspace(bounds[0], bounds[2], 21), np.linspace(bounds[1], bounds[3], 21))
    points = transform_points(np.column_stack([x.ravel(), y.ravel()]), source, target)
    points = points[np.isfinite(points).all(1)]
    return (*points.min(0).tolist(), *points.max(0).tolist()) if len(points) else None


def _ground_steps(grid: Grid, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The steps, in metres east and north on the ellipsoid, of one column and of one row at each position."""
    reference = spatial_reference(grid.crs)
    if not (reference.IsProjected() or reference.IsGeographic()):
        return None
    geographic = reference.CloneGeogCS()
    offsets = np.array([[-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]])
    x, y = grid.to_world(columns[:, None] + offsets[:, 0], rows[:, None] + offsets[:, 1])
    angles = transform_points(np.column_stack([x.ravel(), y.ravel()]), grid.crs, geographic.ExportToWkt())
    angles = angles.reshape(-1, 4, 2) * geographic.GetAngularUnits()
    major, minor = geographic.GetSemiMajor(), geographic.GetSemiMinor()
    with np.errstate(invalid="ignore"):
        latitude = angles[:, :, 1].mean(1)
        flattening = 1 - (1 - (minor / major) ** 2) * np.sin(latitude) ** 2
        radii = np.column_stack([major * np.cos(latitude) / flattening**0.5, minor**2 / major / flattening**1.5])
        steps = (angles[:, 1::2] - angles[:, ::2] + np.pi) % (2 * np.pi) - np.pi
    return steps[:, 0] * radii, steps[:, 1] * radii


def pixel_size(grid: Grid) -> tuple[float, float] | None:
    """Height and width of the middle pixel in metres on the ground; None without a CRS."""
    if not grid.crs:
        return None
    _, a, b, _, c, d = grid.transform
    nominal = np.hypot([b, a], [d, c]) * spatial_reference(grid.crs).GetLinearUnits()
    steps = _ground_steps(grid, np.array([grid.width / 2]), np.array([grid.height / 2]))
    true = nominal if steps is None else np.hypot(*np.array([steps[1][0], steps[0][0]]).T)
    height, width = true if (np.abs(true / nominal - 1) > TOLERATED_DISTORTION).any() else nominal
    return float(height), float(width)


@dataclass(frozen=True)
class PixelAreas:
    """Square metres of a pixel: one value, or a lattice over the grid where the CRS distorts areas."""

    lattice: np.ndarray
    height: int
    width: int

    @property
    def constant(self) -> float | None:
        return float(self.lattice.item()) if self.lattice.size == 1 else None

    def at(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self.constant is not None:
            return np.full(len(rows), self.constant)
        down, across = np.array(self.lattice.shape) - 1
        y = np.clip((rows - 0.5) / max(self.height - 1, 1), 0, 1 - 1e-12) * down
        x = np.clip((columns - 0.5) / max(self.width - 1, 1), 0, 1 - 1e-12) * across
        i, j = y.astype(int), x.astype(int)
        upper, lower = (self.lattice[k, j] * (1 - x + j) + self.lattice[k, j + 1] * (x - j) for k in (i, i + 1))
        return upper * (1 - y + i) + lower * (y - i)


def pixel_areas(grid: Grid) -> PixelAreas | None:
    """None without a CRS: its units are then unknown."""
    if not grid.crs:
        return None
    _, a, b, _, c, d = grid.transform
    nominal = abs(a * d - b * c) * spatial_reference(grid.crs).GetLinearUnits() ** 2
    for shape in ((3, 3), (129, 33)):
        rows, columns = np.meshgrid(
            np.linspace(0.5, grid.height - 0.5, shape[0]), np.linspace(0.5, grid.width - 0.5, shape[1]), indexing="ij"
        )
        steps = _ground_steps(grid, columns.ravel(), rows.ravel())
        if steps is None:
            break
        areas = np.abs(steps[0][:, 0] * steps[1][:, 1] - steps[0][:, 1] * steps[1][:, 0]).reshape(shape)
        if not (np.abs(areas / nominal - 1) > TOLERATED_DISTORTION).any():
            break
    else:
        return PixelAreas(np.nan_to_num(areas), grid.height, grid.width)
    return PixelAreas(np.full((1, 1), nominal), grid.height, grid.width)


def square_metres_per_unit(points: np.ndarray, crs: str) -> np.ndarray:
    """What one square unit of the CRS covers at each of (n, 2) points; NaN without a CRS."""
    if not crs or not len(points):
        return np.full(len(points), np.nan)
    low, high = points.min(0), points.max(0)
    step = max(float((high - low).max()) / 4096, 1e-5 if spatial_reference(crs).IsGeographic() else 1.0)
    width, height = ((high - low) // step + 1).astype(int).tolist()
    grid = Grid(height, width, (low[0], step, 0, low[1], 0, step), crs)
    areas = pixel_areas(grid)
    assert areas is not None
    return areas.at(*grid.to_pixels(*points.T)) / step**2
