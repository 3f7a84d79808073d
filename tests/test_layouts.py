"""Files of every layout give the same pixels, and none is decoded over and over."""

import errno
import tempfile
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from support import BGRN, LEFT, TOP, mosaic, opened, pixels, raster, run

from landsight.core.geo.grid import Grid, Window, split
from landsight.core.geo.session import close_handles
from landsight.core.inference import imagery
from landsight.core.inventory.windows import grown
from landsight.core.rasters import decoding, layout, lookup
from landsight.core.rasters import raster as raster_module
from landsight.core.rasters.raster import describe
from landsight.core.runtime import disk_cache
from landsight.core.runtime.engine import run_tasks

HEIGHT, WIDTH = 2100, 2300  # GDAL reads a single strip of bytes row by row only if it has over 2,000
DEFLATE = ["COMPRESS=DEFLATE", "ZLEVEL=1"]
ONE_STRIP = [*DEFLATE, f"BLOCKYSIZE={HEIGHT}"]
LOSSLESS = ["REVERSIBLE=YES", "QUALITY=100", "YCBCR420=NO"]
# The driver, its options and the data type.
LAYOUTS = {
    "one strip": ("GTiff", ONE_STRIP, np.uint8),
    "one strip of 16 bits": ("GTiff", ONE_STRIP, np.uint16),
    "one strip for each band": ("GTiff", [*ONE_STRIP, "INTERLEAVE=BAND"], np.uint8),
    "one strip of floats for each band": ("GTiff", [*ONE_STRIP, "INTERLEAVE=BAND"], np.float32),
    "rows": ("GTiff", [*DEFLATE, "BLOCKYSIZE=1"], np.uint8),
    "large tiles": ("GTiff", [*DEFLATE, "TILED=YES", "BLOCKXSIZE=1024", "BLOCKYSIZE=1024"], np.int16),
    "png": ("PNG", ["ZLEVEL=1"], np.uint8),
    "jpeg 2000": ("JP2OpenJPEG", LOSSLESS, np.uint8),
}


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    """Makes these small files span several slabs, as large ones do."""
    monkeypatch.setattr(decoding, "_SLAB_BYTES", 2**20)
    yield
    close_handles()


@pytest.fixture
def decoded(monkeypatch):
    """Lists the pixels of each read that fills the cache, and a 0 for each read that goes past the cache."""
    counts = []
    read = decoding.read_directly

    def counting(dataset, window, bands, values):
        if dataset.GetDriver().ShortName != "VRT":
            counts.append(window.height * window.width * len(bands))
        read(dataset, window, bands, values)

    monkeypatch.setattr(decoding, "read_directly", counting)
    monkeypatch.setattr(raster_module, "read_directly", lambda *arguments: (counts.append(0), read(*arguments)))
    return counts


def patchy(bands, height=HEIGHT, width=WIDTH, seed=0):
    """Values from 1 to 250 that differ along every row and column, and still compress quickly."""
    random = np.random.default_rng(seed)
    return (random.integers(1, 126, (bands, height, 1)) + random.integers(0, 126, (bands, 1, width))).astype(np.uint8)


def in_layout(name, values, **keywords):
    driver, options, dtype = LAYOUTS[name]
    if gdal.GetDriverByName(driver) is None:
        pytest.skip(f"This GDAL lacks {driver}.")
    source = raster("source.tif", values.astype(dtype), **keywords)
    with gdal.ExceptionMgr():
        path = str(Path(f"{name}.{driver}").absolute())
        gdal.Translate(path, source, format=driver, creationOptions=options).Close()
    return path


def windows_with_halo(grid):
    return [grown(window, 40, grid) for window in split(grid.whole, 400, 500)]


def require_same(image, expected, bands, expected_valid=None):
    """Reads overlapping windows in several threads, and compares them with the whole (bands, rows, columns)."""
    for window, cells in run_tasks(lambda window: image.read(window, bands), windows_with_halo(image.grid), threads=3):
        where = window.within(image.grid.whole)
        valid = np.ones(window.shape, bool) if cells.valid is None else cells.valid
        assert np.array_equal(valid, np.ones(window.shape, bool) if expected_valid is None else expected_valid[where])
        for band, layer in zip(bands, cells.values, strict=True):
            assert np.array_equal(layer[valid], expected[band - 1][where][valid])


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_its_pixels_and_is_decoded_once(name, decoded):
    values = patchy(3)
    image = describe(in_layout(name, values))
    require_same(image, values, [3, 1])
    require_same(image, values, [2, 3])
    # The thin windows along the bottom fit rows well enough to go past the cache.
    assert (0.95 if name == "rows" else 1) * values.size <= sum(decoded) <= values.size
    assert name == "rows" or 0 not in decoded


def test_one_strip_is_told_from_rows():
    values = patchy(1)
    kinds = {name: layout.Layout.of(opened(in_layout(name, values))).is_sequential for name in ("one strip", "rows")}
    assert kinds == {"one strip": True, "rows": False}


def test_ordinary_tiles_and_whole_rows_need_no_cache(decoded):
    values = patchy(1)
    require_same(describe(raster("tiled.tif", values, options=[*DEFLATE, "TILED=YES"])), values, [1])
    rows = describe(in_layout("rows", values))
    for window in rows.windows():
        rows.read(window)
    assert decoded
    assert sum(decoded) == 0


def test_masks_and_alpha_come_through_the_cache():
    values = patchy(3)
    valid = patchy(1, seed=1)[0] > 60

    def add_mask(dataset):
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(valid * np.uint8(255))

    masked = raster("masked.tif", values, options=[*DEFLATE, "BLOCKYSIZE=1000"], edit=add_mask)
    with_alpha = in_layout("png", np.concatenate([values, valid[None] * np.uint8(255)]))
    for path in (masked, with_alpha):
        require_same(describe(path), values, [1, 2], valid)
        require_same(describe(mosaic("mosaic.vrt", [path])), values, [1, 2], valid)


@pytest.mark.parametrize("seed", range(4))
def test_a_mosaic_of_single_strips_is_what_gdal_reads(seed, decoded):
    """The sheets overlap and have nodata. For odd seeds, one is coarser and lies off the mosaic's pixels."""
    random = np.random.default_rng(seed)
    sheets, stored = [], 0
    for index in range(3):
        values = patchy(2, 900, 1000, seed + index).astype(np.uint16)
        values[:, values[0] < 60] = 0
        left, top = random.integers(0, 600, 2)
        pixel, shift = (2.0, 0.3) if seed % 2 and index == 1 else (1.0, 0.0)
        transform = (LEFT + left + shift, pixel, 0, TOP - top - shift, 0, -pixel)
        options = [*DEFLATE, "BLOCKYSIZE=900"]
        sheets.append(raster(f"{index}.tif", values, transform=transform, nodata=0, options=options))
        stored += values.size
    with gdal.ExceptionMgr():
        gdal.BuildVRT("mosaic.vrt", sheets, resolution="highest").Close()
    image, by_gdal = describe("mosaic.vrt"), opened("mosaic.vrt")
    for window in windows_with_halo(image.grid):
        expected = by_gdal.ReadAsArray(window.left, window.top, window.width, window.height)
        assert np.array_equal(image.read(window, [1, 2]).values, expected)
    assert sum(decoded) == stored
    assert not [name for name in gdal.ReadDir("/vsimem") or () if name.startswith("landsight-")]


@pytest.mark.parametrize("capacity", [0, 300_000, 3_000_000])
def test_a_small_cache_gives_the_same_pixels(capacity, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", capacity)
    values = patchy(2)
    require_same(describe(in_layout("rows", values)), values, [2, 1])


def test_a_full_temporary_disk_gives_the_same_pixels(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    values = patchy(2)
    image = describe(in_layout("rows", values))
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    require_same(image, values, [1, 2])


def test_the_cache_returns_an_array_whole_or_not_at_all(monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 1000)
    cache, random, latest = disk_cache.DiskCache(), np.random.default_rng(0), {}
    for _ in range(500):
        key = int(random.integers(12))
        latest[key] = random.integers(0, 2**16, (3, random.integers(0, 60)), np.uint16)
        cache.put(key, latest[key])
        assert key in cache
        for other, array in latest.items():
            found = cache.get(other, slice(1, 3))
            assert found is None or np.array_equal(found, array[1:])
    assert not all(key in cache for key in latest)


def test_a_file_that_is_replaced_between_runs_is_read_anew():
    for seed in (0, 1):
        values = patchy(4, seed=seed)
        tiled = raster("tiled.tif", values, names=BGRN, options=["TILED=YES"])
        strip = raster("strip.tif", values, names=BGRN, options=ONE_STRIP)
        for image, output in ((tiled, "expected.tif"), (strip, "found.tif")):
            run("classifyndvi", INPUT=image, THRESHOLDS="0.1,0.3", OUTPUT=str(Path(output).absolute()))
        assert np.array_equal(pixels("found.tif"), pixels("expected.tif"))


@pytest.mark.parametrize("seed", range(3))
def test_fine_imagery_is_the_same_in_pieces_as_at_once(seed, monkeypatch):
    random = np.random.default_rng(seed)
    values = random.integers(1, 255, (3, 700, 900), np.uint8)
    values[:, :300, :400] = 0
    image = describe(raster("fine.tif", values, pixel=0.6 / random.uniform(4, 12), nodata=0))
    grid = imagery.grid_at(image, 0.6)
    view = imagery.Imagery(image, (1, 2, 3), grid, levels=None, dtype="uint8", fill=(7, 8, 9))
    window, mapped = Window(3, 5, grid.height - 3, grid.width - 5), Window(100, 100, 500, 600)
    expected, expected_valid = (layer[window.within(grid.whole)] for layer in view.read(grid.whole))

    monkeypatch.setattr(imagery, "_PIECE_SIDE", 128)
    read, sides = imagery.read_image, []
    monkeypatch.setattr(imagery, "read_image", lambda *given: (sides.append(max(given[1].shape)), read(*given))[1])
    found, valid = view.read(window)
    assert 0 < max(sides) <= 144
    assert np.array_equal(valid, expected_valid)
    assert np.abs(found.astype(int) - expected).max() <= 1  # An average that ends in .5 may round either way.
    sides.clear()
    assert np.array_equal(view.read(window)[0], found)
    assert not sides
    assert np.array_equal(view.read_for_map(window, mapped)[1], values[0][mapped.within(image.grid.whole)] > 0)


@pytest.mark.parametrize("seed", range(24))
def test_a_lookup_takes_the_pixel_under_each_centre(seed, monkeypatch):
    """The other grid is finer or coarser, may be upside down or turned, and may reach beyond the raster."""
    monkeypatch.setattr(lookup, "_MOST_SOURCE_PIXELS", 2500)
    random = np.random.default_rng(seed)
    values = random.integers(0 if seed % 2 else 1, 9, (300, 400), np.uint8)
    source = describe(raster("classes.tif", values, nodata=0))
    across, down = random.choice([0.13, 0.7, 2.9], 2) * random.choice([-1, 1], 2)
    skew = 0.21 if seed % 3 == 0 else 0.0
    left, top = random.uniform(0, 300, 2)
    grid = Grid(120, 130, (LEFT + left, across, skew, TOP - top, skew, down), source.grid.crs)
    window = Window(7, 9, 100, 97)
    cells = lookup.look_up(source, lookup.lattice_of(window, grid, source.grid), window)

    rows, columns = np.mgrid[window.top : window.bottom, window.left : window.right] + 0.5
    x, y = grid.to_world(columns, rows)
    expected = np.pad(values, 1000)[np.floor(TOP - y).astype(int) + 1000, np.floor(x - LEFT).astype(int) + 1000]
    assert np.array_equal(cells.values if cells.valid is None else cells.values * cells.valid, expected)
    assert np.array_equal(np.ones(window.shape, bool) if cells.valid is None else cells.valid, expected > 0)
