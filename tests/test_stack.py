"""Finding bands by their names, joining plain rasters on one grid, and NDVI from next to no signal."""

from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from support import BGRN, LEFT, TOP, centre, moved, opened, pixels, raster, refused, run, text_file
from test_products import descriptions, ndvi_of, stacked

from landsight.core.rasters.bands import find_band
from landsight.core.rasters.raster import describe


def found(path):
    image = describe(path)
    return tuple(find_band(image, role) for role in BGRN)


@pytest.mark.parametrize(
    ("file", "names", "expected"),
    [
        ("a", "B02|B03|B04|B08", (1, 2, 3, 4)),
        ("a", "B1|B2|B3|B4|B5|B6|B7|B8|B8A|B9|B11|B12", (2, 3, 4, 8)),
        ("a", "B2_median|B3_median|B4_median|B5_median|B8A_median", (1, 2, 3, 5)),
        ("a", "B2|B3|B4|B5|B6|B7|B8|B11|B12", (1, 2, 3, 7)),
        ("a", "SR_B2|SR_B3|SR_B4|SR_B5|SR_B6|SR_B7", (1, 2, 3, 4)),
        ("a", "SR_B1|SR_B2|SR_B3|SR_B4|SR_B5|SR_B7", (1, 2, 3, 4)),
        ("a", "B1|B2|B3|B4|B5|B6|B7|B10|B11", (2, 3, 4, 5)),
        ("a", "B1|B2|B3|B4|B5|B6_VCID_1|B6_VCID_2|B7|B8", (1, 2, 3, 4)),
        ("LC08_044034_20140318", "B2|B3|B4|B5", (1, 2, 3, 4)),
        ("landsat5_1990", "B2|B3|B4|B5", (None, 1, 2, 3)),
        ("a", "LT52240631988227CUB02_B3|LT52240631988227CUB02_B4", (None, None, 1, 2)),
        ("a", "coastal|blue|green|red|nir08|swir16", (2, 3, 4, 5)),
        ("a", "red|nir08|nir|nir09", (None, None, 1, 3)),
        ("a", "Coastal|Blue|Green|Yellow|Red|Red Edge|NIR1|NIR2", (2, 3, 5, 7)),
        ("a", "Red|Near-IR2|Near-IR1", (None, None, 1, 3)),
        ("a", "coastal_blue|blue|green_i|green|yellow|red|rededge|nir", (2, 4, 6, 8)),
        ("a", "B4 (665 nm)|B3 (560 nm)|B7 (783 nm)|B8 (842 nm)|B8A (865 nm)", (None, 2, 1, 4)),
        ("a", "0.45-0.52 µm|0.52-0.60 µm|0.63-0.69 µm|0.76-0.90 µm", (1, 2, 3, 4)),
        ("a", "blue|green|red|blue_2|green_2|red_2|nir_2", (1, 2, 3, None)),
        # B4 could be red or near infrared in all of these.
        ("a", "B1|B2|B3|B4", (None,) * 4),
        ("a", "B2|B3|B4|B5", (None,) * 4),
        ("a", "SR_B3|SR_B4|SR_B5", (None,) * 4),
        ("a", "B1|B2|B3|B4|B5|B6|B7", (None,) * 4),
        ("a", "B01|B02|B03|B04|B05|B06|B07|B08", (None,) * 4),
        ("sentinel2", "B1|B2|B3|B4", (None,) * 4),
        ("landsat8", "B1|B2|B3|B4|B5|B6", (None,) * 4),
        ("landsat8", "Band 1|Band 2|Band 3|Band 4|Band 5", (None,) * 4),
    ],
)
def test_bands_are_found_where_the_sensor_is_known(file, names, expected):
    names = names.split("|")
    assert found(raster(f"{file}.tif", np.ones((len(names), 1, 1), np.uint8), names=names)) == expected


def test_bands_are_found_from_an_envi_header():
    wavelengths = np.arange(400, 1000, 10)
    Path("cube.bsq").write_bytes(bytes(len(wavelengths)))
    text_file(
        "cube.hdr",
        f"ENVI\nsamples = 1\nlines = 1\nbands = {len(wavelengths)}\ndata type = 1\ninterleave = bsq\n"
        f"wavelength units = Micrometers\nwavelength = {{{','.join(map(str, wavelengths / 1000))}}}\n",
    )
    assert [wavelengths[band - 1] for band in found("cube.bsq")] == [480, 560, 660, 840]


def scene(name="image.tif", **options):
    values = np.random.default_rng(len(name)).integers(500, 4000, (4, 40, 60), np.uint16)
    return raster(name, values, names=BGRN, **options), values


def test_a_second_date_and_a_height_model_in_another_crs_join_in_one_step():
    first, values = scene()
    second, later = scene("later.tif", transform=(LEFT + 10, 1, 0, TOP, 0, -1))
    # A slope in UTM, whose height is a tenth of the metres east of the model's edge.
    corner = moved(centre(0, 0), "EPSG:32652")
    left, top = corner.x - 50, corner.y + 50
    slope = np.tile((np.arange(60, dtype=np.float32) + 0.5) * 0.3, (60, 1))
    height = raster("height.tif", slope, transform=(left, 3, 0, top, 0, -3), crs="EPSG:32652")

    stack = stacked(first, second, height)
    assert descriptions(stack) == [*BGRN, "blue_2", "green_2", "red_2", "nir_2", "height"]
    image = describe(stack)
    assert [band.dtype for band in image.bands] == ["uint16"] * 8 + ["float32"]
    heights = image.read(image.grid.whole, [9]).values[0]
    for column, row in ((0, 0), (59, 39), (20, 7)):
        assert heights[row, column] == pytest.approx((moved(centre(column, row), "EPSG:32652").x - left) / 10, abs=0.02)
    cells = image.read(image.grid.whole, [7])
    assert np.array_equal(cells.values[0, :, 10:], later[2, :, :50])
    assert not cells.valid[:, :10].any() and cells.valid[:, 10:].all()
    red, nir = values[2:].astype(float)
    assert ndvi_of(stack) == pytest.approx((nir - red) / (nir + red), abs=1e-6)
    refused("also an input", "classifyndvi", INPUT=stack, THRESHOLDS="0.2,0.5", OUTPUT=height)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("shift", [0, 0.25])
def test_zero_stays_data_and_uncovered_ground_does_not(dtype, shift):
    part = raster("height.tif", np.zeros((40, 30), dtype), transform=(LEFT + shift, 1, 0, TOP, 0, -1))
    image = describe(stacked(scene()[0], part))
    valid = image.read(image.grid.whole, [5]).valid
    assert valid[:, :30].all() and not valid[:, 30:].any()


def test_coarse_pixels_are_repeated_and_fine_ones_averaged():
    first, values = scene()
    coarse = np.arange(600, dtype=np.uint16).reshape(20, 30)
    image = describe(stacked(first, raster("coarse.tif", coarse, pixel=2)))
    for window in (image.grid.whole, image.grid.covering((LEFT + 3, TOP - 17, LEFT + 11, TOP - 5))):
        expected = coarse.repeat(2, 0).repeat(2, 1)[window.within(image.grid.whole)]
        assert np.array_equal(image.read(window, [5]).values[0], expected)
    stack = stacked(first, PIXEL_SIZE=4)
    assert opened(stack).GetGeoTransform() == (LEFT, 4, 0, TOP, 0, -4)
    assert pixels(stack) == pytest.approx(values.reshape(4, 10, 4, 15, 4).mean((2, 4)), abs=0.51)


@pytest.mark.parametrize("pixel_size", [None, 2])
def test_a_real_alpha_band_masks_and_near_infrared_does_not(pixel_size):
    rgba = np.full((4, 4, 4), 100, np.uint8)
    rgba[3] = [0, 0, 255, 255]
    nir = raster("ortho_nir.tif", np.full((4, 4), 200, np.uint8))
    stack = stacked(raster("ortho.tif", rgba), nir, PIXEL_SIZE=pixel_size)
    assert descriptions(stack) == ["red", "green", "blue", "nir"]
    assert ndvi_of(stack)[0, [0, -1]] == pytest.approx([np.nan, 1 / 3], nan_ok=True)

    rgba[3] = [0, 0, 200, 200]
    image = raster("four.tif", rgba)
    assert found(stacked(image)) == (None,) * 4
    stack = stacked(image, NAMES="red, green, blue, nir", PIXEL_SIZE=pixel_size)
    assert ndvi_of(stack)[0, [0, -1]] == pytest.approx([-1, 1 / 3])


@pytest.mark.parametrize(
    ("sensor", "expected"), [("landsat5", ["red", "nir", "swir16"]), ("landsat8", ["green", "red", "nir"])]
)
def test_the_sensor_tells_what_codes_mean(sensor, expected):
    files = [raster(f"B{band}.tif", [[band]]) for band in (3, 4, 5)]
    assert descriptions(stacked(*files)) == ["B3", "B4", "B5"]
    assert descriptions(stacked(*files, SENSOR=sensor)) == expected


def test_bad_stacks_are_refused():
    first, _ = scene()
    far = raster("far.tif", [[1]], transform=(LEFT + 900, 1, 0, TOP, 0, -1))
    for message, parameters in (
        ("far does not overlap image", {"INPUTS": [first, far]}),
        ("no coordinate reference system", {"INPUTS": [first, raster("bare.tif", [[1]], crs=None)]}),
        ("2 names.*4 bands", {"NAMES": "red,nir"}),
        ("two bands the name red", {"NAMES": "red,,,"}),
        ("too small", {"PIXEL_SIZE": 0}),
        ("Give NAMES", {"INPUTS": [raster("five.tif", np.ones((5, 1, 1), np.uint8))], "SENSOR": "sentinel2"}),
    ):
        refused(message, "stackbands", **({"INPUTS": [first], "OUTPUT": "stack.vrt"} | parameters))


@pytest.mark.parametrize(
    ("dtype", "unit", "offset", "names"),
    [
        ("float32", 1, 0, "red nir"),
        ("int16", 1e4, 0, "red nir"),
        ("uint16", 1e4, 0.1, "red nir"),
        ("uint16", 1e4, 0, "B4 B8"),
    ],
)
def test_dark_water_is_not_forest(dtype, unit, offset, names):
    def declare(dataset):
        for number in (1, 2):
            dataset.GetRasterBand(number).SetScale(1 / unit)
            dataset.GetRasterBand(number).SetOffset(-offset)

    # Forest in the sun and in the shade, and then three kinds of water.
    reflectance = np.array([[[0.03, 0.01, 0.001, -0.002, -0.002]], [[0.3, 0.06, 0.006, 0.02, -0.001]]])
    stored = (reflectance + offset) * unit
    if dtype == "uint16":
        stored = stored.clip(1)
    ndvi_of(raster("image.tif", stored, dtype=dtype, names=names.split(), edit=declare if offset else None))
    assert pixels("out/map.tif").tolist() == [[2, 2, 3, 3, 3]]


def test_a_mask_band_comes_along():
    def mask(dataset):
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(np.array([[255, 0]], np.uint8))

    image = raster("image.tif", [[[10, 10]], [[30, 30]]], names=("red", "nir"), edit=mask)
    assert ndvi_of(stacked(image))[0] == pytest.approx([0.5, np.nan], nan_ok=True)


def test_a_stack_saved_as_geotiff_keeps_heights_names_and_gaps():
    first, values = scene(nodata=0)
    height = raster("height.tif", np.full((40, 30), -1.5, np.float32))
    image = describe(run("stackbands", INPUTS=[first, height], OUTPUT="stack.tif")["OUTPUT"])
    assert [band.description for band in image.bands] == [*BGRN, "height"]
    cells = image.read(image.grid.whole, [4, 5])
    assert np.array_equal(cells.values[0], values[3])
    assert (cells.values[1, :, :30] == -1.5).all()
    assert cells.valid[:, :30].all() and not cells.valid[:, 30:].any()
