"""The scanline's pixels, against GDAL's rasteriser and on shared edges."""

import numpy as np
import pytest
import shapely
from osgeo import gdal
from support import LEFT, TOP, raster, vector

from landsight.core.geo.grid import Grid, split
from landsight.core.geo.scanline import Outlines, paint


def burn(polygons, grid):
    """Paints each polygon's number, from 1, in windows that divide the grid unevenly. Overlaps get 255."""
    outlines = Outlines.of(polygons, grid)
    result = np.empty(grid.whole.shape, int)
    windows = split(grid.whole, 37, 53)
    for window, near in zip(windows, outlines.by_window(windows), strict=True):
        spans = near.spans(window)
        result[window.within(grid.whole)] = paint(spans, spans.owners + 1, window, conflict=255)
    return result


@pytest.mark.parametrize("seed", range(6))
def test_equals_gdal_rasterize(seed):
    rng = np.random.default_rng(seed)
    seeds = shapely.points(rng.uniform(-80, 200, (40, 2)) * (1, -1) + (LEFT, TOP))
    polygons = shapely.difference(
        shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds))),
        shapely.union_all(shapely.buffer(seeds, 6)),
    )
    shear = 0.3 * (seed % 2)
    grid = Grid(120, 130, (LEFT, 0.8, shear, TOP, shear, -1.1))
    empty = raster("burnt.tif", np.zeros((120, 130), np.uint8), transform=grid.transform)
    with gdal.ExceptionMgr(), gdal.Open(empty, gdal.GA_Update) as target:
        gdal.Rasterize(target, vector("cells.gpkg", polygons, value=range(1, 41)), attribute="value")
        assert np.array_equal(burn(polygons, grid), target.ReadAsArray())


def test_neighbours_whose_edges_run_through_pixel_centres_share_no_pixel_and_miss_none():
    corners = [(0, 0), (10, 0), (10, 10), (0, 10), (5.5, 5.5), (5.5, 0), (0, 5.5)]
    triangles = shapely.get_parts(shapely.delaunay_triangles(shapely.multipoints(corners)))
    assert not np.isin(burn(triangles, Grid(10, 10, (0, 1, 0, 0, 0, 1))), (0, 255)).any()


@pytest.mark.parametrize("seed", range(4))
def test_long_rings_and_tall_edges_give_the_pixels_whose_centres_they_hold(seed):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 5000))
    radii = 230 + 40 * np.sin(9 * angles) + rng.uniform(0, 3, len(angles))
    coast = shapely.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None] + 250)
    lake = shapely.buffer(shapely.Point(rng.uniform(200, 300, 2)), 120, quad_segs=300)
    zigzags = shapely.buffer(shapely.linestrings(rng.uniform(-100, 600, (12, 4, 2))), 4, quad_segs=1)
    polygons = rng.permutation([coast.difference(lake), lake, *zigzags])
    grid = Grid(500, 500, (0, 1, 0, 0, 0, 1))
    found = np.zeros((len(polygons), *grid.whole.shape), int)
    windows = split(grid.whole, 190, 70)
    for window, near in zip(windows, Outlines.of(polygons, grid).by_window(windows), strict=True):
        assert len(near.rows) < len(angles)
        spans = near.spans(window)
        for owner, start, end in zip(spans.owners, spans.starts, spans.ends, strict=True):
            found[owner][window.within(grid.whole)].flat[start:end] += 1
    rows, columns = np.indices(grid.whole.shape) + 0.5
    for polygon, pixels in zip(polygons, found, strict=True):
        assert np.array_equal(pixels, shapely.contains_xy(polygon, columns, rows))
