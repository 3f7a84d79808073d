"""Units, haze, clouds, collars and band order must not change the map."""

import re

import numpy as np
import pytest
from support import BGRN, LEFT, TOP, mosaic, pixels, raster, refused, run

from landsight.core.geo.grid import split
from landsight.core.inference.tone import as_cells, tone_curves
from landsight.core.inference.units import white_level
from landsight.core.rasters.margins import read_image
from landsight.core.rasters.raster import describe
from landsight.tools.synthetic import forest

RGB_TAGS = ["PHOTOMETRIC=RGB"]


@pytest.fixture(scope="module")
def scene():
    return forest(320, 384)[0]


@pytest.fixture(scope="module")
def real(data):
    """Forest, scrub and tracks in Hérault."""
    return pixels(data / "forest/flair-herault/0.6m/D034_2021_Z3_NF_image.tif")[:, 200:712, 300:812]


def segment(bands, names=BGRN, options=(), precision="exact", **more):
    """The classes and the log."""
    image = bands if isinstance(bands, str) else raster("image.tif", bands, names=names, pixel=0.6, options=options)
    results = run("segment", INPUT=image, OUTPUT="map.tif", DEVICE="cpu", PRECISION=precision, **more)
    return pixels("map.tif"), results["log"]


def linear(bands):
    """Reflectance, with sensor noise so that it has more than 256 levels."""
    light = ((bands + np.random.default_rng(0).uniform(-0.5, 0.5, bands.shape)) / 255) ** 2
    return (light * np.array([0.3, 0.35, 0.4, 0.9])[:, None, None]).astype(np.float32)


def toned(values):
    curves, _ = tone_curves(as_cells(values), [0, 1, 2])
    return np.stack([curve.apply(band) for curve, band in zip(curves, values, strict=True)]).astype(int)


@pytest.mark.parametrize("seed", range(12))
def test_any_gain_and_haze_in_each_band_give_the_same_tones(scene, seed):
    rng = np.random.default_rng(seed)
    gains = 10 ** rng.uniform(-2, 5) * rng.uniform(0.5, 2, (4, 1, 1))
    changed = (linear(scene) + rng.uniform(0, 0.1, (4, 1, 1))) * gains
    assert np.abs(toned(changed.astype(np.float32)) - toned(linear(scene))).max() <= 1


@pytest.mark.parametrize("factor", [64, 257, 1, 1 / 255, 10_000 / 255, 0.001])
def test_a_picture_in_other_units_gets_its_own_bytes_back(scene, factor):
    values = scene * float(factor)
    values = values.round().astype(np.uint16) if factor >= 1 else values.astype(np.float32)
    assert np.array_equal(toned(values), toned(scene))


def test_open_water_and_cloud_hardly_move_the_tones(real):
    light = linear(real)
    noise = np.random.default_rng(0).normal(1, 0.004, (4, 512, 2048)).astype(np.float32)
    sea = np.percentile(light, 0.5, axis=(1, 2), keepdims=True).astype(np.float32) * noise
    for surface in (sea, 0.9 * noise[..., :32]):
        beside = toned(np.concatenate([light, surface], 2))[..., :512]
        assert np.abs(beside - toned(light)).mean() < 3


def test_haze_is_taken_off_an_8_bit_picture_and_a_clear_one_is_untouched(real):
    assert np.array_equal(toned(real), real)
    hazy = real.copy()
    hazy[:3] = 0.7 * real[:3] + 76
    assert np.abs(toned(hazy) - real).mean() < 0.45 * np.abs(hazy.astype(int) - real).mean()


def test_a_sensors_units_and_declared_scale_do_not_change_the_map(scene):
    expected, log = segment(linear(scene))
    assert "a sensor's values" in log
    haze = np.array([2500, 1800, 1200, 500])[:, None, None]
    for values in (
        linear(scene) / 4,
        (linear(scene) * 10_000).astype(np.uint16),
        (linear(scene) * 12_000 + haze).astype(np.uint16),
    ):
        assert np.mean(segment(values)[0] == expected) > 0.99

    def declare(dataset):
        for number in range(1, 5):
            dataset.GetRasterBand(number).SetScale(2.75e-5)
            dataset.GetRasterBand(number).SetOffset(-0.2)

    stored = ((linear(scene) + 0.2) / 2.75e-5).astype(np.uint16)
    assert np.mean(segment(raster("sr.tif", stored, names=BGRN, pixel=0.6, edit=declare))[0] == expected) > 0.99


def test_a_cloud_changes_next_to_nothing_away_from_it(real):
    clear = (linear(real) * 10_000).astype(np.uint16)
    cloudy = clear.copy()
    cloudy[:, :115, :115] = 9000
    away = np.ones((512, 512), bool)
    away[:215, :215] = False
    assert np.mean((segment(clear, precision="fast")[0] != segment(cloudy, precision="fast")[0])[away]) < 0.01


def test_a_bright_patch_does_not_set_the_range_of_a_model_in_format_1(scene):
    values = scene.astype(np.uint16) * 8
    values[:, :24, :24] = 60_000
    assert white_level(as_cells(values)) == 2048
    assert white_level(as_cells(scene / 1024)) == 0.25


def test_a_scene_that_is_all_forest_stays_forest(data):
    stand = pixels(data / "forest/flair-patches/D068_2021_Z7_FF_087873_image.tif")
    classes, log = segment(raster("stand.tif", (linear(stand) * 16_000).astype(np.uint16), names=BGRN, pixel=0.2))
    assert np.mean(classes == 2) > 0.95
    assert "unlike" not in log


def test_sheets_of_different_bit_depth_each_get_their_own_curve(scene):
    """The sheets overlap, and the upper one has a margin through which the lower one shows."""
    light = linear(scene)
    sheets = [(light * 2000).astype(np.uint16), (light * 16_000).astype(np.uint16), scene.astype(np.uint16)]
    expected = [segment(sheet)[0] for sheet in sheets]
    sheets[1][..., :10] = 0
    paths = [
        raster(f"{n}.tif", sheet, transform=(LEFT + 0.6 * left, 0.6, 0, TOP, 0, -0.6), nodata=0)
        for n, (sheet, left) in enumerate(zip(sheets, (0, 368, 752), strict=True))
    ]
    classes, log = segment(mosaic("mosaic.vrt", paths), BANDS=[1, 2, 3, 4])
    assert "in 3 different units" in log
    assert classes.all()
    for own, left in zip(expected, (0, 368, 752), strict=True):
        assert np.mean(classes[:, left + 64 : left + 304] == own[:, 64:304]) > 0.97


def test_the_user_can_overrule_the_rule(scene):
    values = (scene * 3.7 + np.random.default_rng(0).uniform(-1, 1, scene.shape) + 100).astype(np.float32)
    classes, log = segment(values, VALUE_RANGE="100,1043.5")
    assert "As VALUE_RANGE asks" in log
    assert np.array_equal(classes, segment(scene, VALUE_RANGE="0,255")[0])
    refused("a low and a higher value", "segment", INPUT="image.tif", VALUE_RANGE="9,1", OUTPUT="map.tif")


def rotated_footprint(shape):
    rows, columns = np.indices(shape)
    return np.abs(rows / shape[0] - 0.5) + np.abs(columns / shape[1] - 0.5) < 0.7


@pytest.mark.parametrize(
    ("dtype", "fill"), [("uint8", 255), ("uint8", 0), ("int16", -9999), ("uint16", 65_535), ("float32", -3.4e38)]
)
def test_an_undeclared_collar_is_nodata_and_a_white_roof_is_not(scene, dtype, fill):
    inside = rotated_footprint(scene.shape[1:])
    values = scene.astype(dtype)
    values[:, 120:170, 120:200] = 255
    values[:, ~inside] = fill
    classes, _ = segment(values, TILE_SIZE=128)
    assert np.array_equal(classes > 0, inside)
    run("classifyndvi", INPUT="image.tif", THRESHOLDS="0.2,0.5", OUTPUT="ndvi.tif")
    assert np.array_equal(pixels("ndvi.tif") > 0, inside)


@pytest.mark.parametrize("side", [50, 97, 160])
def test_a_collar_is_the_same_in_any_windows_and_black_shadows_stay(scene, side):
    inside = rotated_footprint(scene.shape[1:])
    values = scene * inside
    values[:, 100:220:9, 100:260] = values[:, 100:220, 100:260:9] = 0
    image, found = describe(raster("image.tif", values, names=BGRN)), np.ones(inside.shape, bool)
    for window in split(image.grid.whole, side, side):
        valid = read_image(image, window, [1, 2, 3, 4]).valid
        found[window.within(image.grid.whole)] = True if valid is None else valid
    assert found[inside].all()
    assert found[~inside].mean() < 0.005  # the tip of a wedge that a window cuts off


def test_unnamed_true_colour_colour_infrared_and_four_bands_are_told_apart(real):
    for order, used in (
        ([2, 1, 0], "blue, green, red."),
        ([3, 2, 1], "green, red, nir."),
        ([2, 1, 0, 3], "blue, green, red, nir."),
    ):
        expected, _ = segment(real[order], names=[BGRN[band] for band in order])
        classes, log = segment(real[order], names=(), options=RGB_TAGS)
        assert f"They are taken as {used}" in log and "unlike" not in log
        assert np.array_equal(classes, expected)
        assert np.array_equal(segment("image.tif", BANDS=[3, 2, 1, 4][: len(order)])[0], expected)
    # GDAL tags these as red, green, blue and alpha too, and the pixels do not bear that out.
    refused("Set BANDS", "segment", INPUT=raster("bgrn.tif", real, pixel=0.6), OUTPUT="map.tif")


def test_alpha_masks_and_is_never_taken_for_near_infrared(scene):
    inside = rotated_footprint(scene.shape[1:])
    expected, _ = segment(scene[2::-1], names=("red", "green", "blue"))
    rgba = np.concatenate([scene[2::-1], 255 * inside[None].astype(np.uint8)])
    classes, log = segment(rgba, names=(), options=[*RGB_TAGS, "ALPHA=YES"])
    assert "They are taken as blue, green, red." in log
    assert np.array_equal(classes > 0, inside)
    assert np.mean(classes[inside] == expected[inside]) > 0.97
    refused("Band 4 .* only a transparency mask", "segment", INPUT="image.tif", BANDS="3,2,1,4", OUTPUT="map.tif")


def test_imagery_unlike_any_seen_is_named_and_an_empty_band_is_refused(real):
    rng = np.random.default_rng(0)
    real = real[:, :256, :256]
    bare = real.copy()
    bare[3] = 0.8 * real[2] + rng.integers(20, 26, real[2].shape)
    radar = (real.mean(0) * rng.gamma(2, 0.5, real.shape)).astype(np.float32)
    snow = np.where(real[2] > np.median(real[2]), rng.integers(235, 245, real.shape[1:]), real).astype(np.uint8)
    for values, cause in (
        (real[[3, 2, 1, 0]], "bands seem to be swapped"),
        (radar, "radar"),
        (bare, "winter"),
        (snow, "snow"),
        (real[[1, 1, 1, 1]], "greyscale"),
    ):
        assert re.search(f"WARNING image is unlike.*{cause}", segment(values)[1]), cause
    real = real.copy()
    real[3] = 120
    empty = raster("empty.tif", real, names=BGRN, pixel=0.6)
    refused("taken as nir has one value", "segment", INPUT=empty, OUTPUT="map.tif")
    refused("has 2.*not radar", "segment", INPUT=raster("vv_vh.tif", radar[:2], pixel=0.6), OUTPUT="map.tif")
