"""Satellite products, through `stackbands` and as the input of other algorithms."""

import json
import math
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from support import folder_state, forest_scene, opened, pixels, raster, refused, run, text_file

from landsight.core.prepare.stack import open_product

OLI_LEVEL_2 = "LC08_L2SP_224078_20200127_20200823_02_T1"
TM_LEVEL_1 = "LT52240631988227CUB02"
PLANET = "20170831_172754_101c_3B_AnalyticMS"


def index_of(red, nir):
    return (nir - red) / (nir + red)


def ndvi_of(image):
    run("classifyndvi", INPUT=image, THRESHOLDS="0.2,0.5", OUTPUT="out/map.tif", NDVI="out/ndvi.tif")
    return pixels("out/ndvi.tif")


def stacked(*inputs, **parameters):
    return run("stackbands", INPUTS=[str(path) for path in inputs], OUTPUT="out/stack.vrt", **parameters)["OUTPUT"]


def descriptions(path):
    dataset = opened(path)
    return [dataset.GetRasterBand(number + 1).GetDescription() for number in range(dataset.RasterCount)]


@pytest.fixture(params=["stacked", "by path"])
def ndvi(request):
    """NDVI with no band given, by both ways of opening a product."""
    return lambda path: ndvi_of(stacked(path) if request.param == "stacked" else str(path))


def band_file(path, value, metres=10, dtype="uint16"):
    """A square of 60 m with one value."""
    side = 60 // metres
    if not str(path).endswith(".jp2"):
        return raster(path, np.full((side, side), value, dtype), pixel=metres)
    source = band_file(f"{path}.tif", value, metres)
    with gdal.ExceptionMgr():
        gdal.Translate(str(path), source, creationOptions=["REVERSIBLE=YES", "QUALITY=100"]).Close()
    Path(source).unlink()
    return str(path)


@pytest.fixture
def safe(data):
    """The real metadata, with red 1718 and NIR 3338 in the 10 m files that it lists."""
    source = next((data / "products/sentinel2-l2a").iterdir())
    folder = Path("in", source.name)
    folder.mkdir(parents=True)
    shutil.copyfile(source / "MTD_MSIL2A.xml", folder / "MTD_MSIL2A.xml")
    for listed in re.findall(r"<IMAGE_FILE>(.*_B\w+m)<", (source / "MTD_MSIL2A.xml").read_text(encoding="utf-8")):
        value = {"B04_10m": 1718, "B08_10m": 3338}.get(listed[-7:], 2500)
        band_file(folder / f"{listed}.jp2", value, int(listed[-3:-1]))
    return folder


def test_sentinel_2_in_every_form(safe, ndvi):
    archive = shutil.make_archive("product", "zip", "in")
    for given in (safe, safe / "MTD_MSIL2A.xml", "in", archive, next(safe.rglob("*B11_20m.jp2"))):
        assert ndvi(given) == pytest.approx(np.full((6, 6), index_of(718, 2338)))
    assert round(index_of(718, 2338), 3) == 0.530
    next(safe.rglob("*B08_10m.jp2")).unlink()
    for name, parameters in (
        ("stackbands", {"INPUTS": [str(safe)], "OUTPUT": "stack.vrt"}),
        ("classifyndvi", {"INPUT": safe, "THRESHOLDS": "0.2,0.5", "OUTPUT": "map.tif"}),
    ):
        refused("T01KAB_20230821T221941_B08_10m.jp2", name, **parameters)


def test_chosen_band_files_keep_their_calibration(safe):
    stack = stacked(*(next(safe.rglob(f"*{name}.jp2")) for name in ("B11_20m", "B04_10m", "B08_10m")))
    assert descriptions(stack) == ["swir16", "red", "nir"]
    assert ndvi_of(stack) == pytest.approx(np.full((6, 6), index_of(718, 2338)))


@pytest.mark.parametrize(
    ("offset_element", "offset"), [('<RADIO_ADD_OFFSET band_id="{}">-1000</RADIO_ADD_OFFSET>', 1000), ("", 0)]
)
def test_sentinel_2_level_1c(ndvi, offset_element, offset):
    files = {
        f"GRANULE/L1C/IMG_DATA/T32TQM_20200101T100000_{code}": value for code, value in (("B04", 1718), ("B08", 3338))
    }
    for name, value in files.items():
        band_file(f"in/{name}.jp2", value)
    listed = "".join(f"<IMAGE_FILE>{name}</IMAGE_FILE>" for name in files)
    offsets = "".join(offset_element.format(band) for band in range(13))
    text_file("in/MTD_MSIL1C.xml", f"<p>{listed}<QUANTIFICATION_VALUE>10000</QUANTIFICATION_VALUE>{offsets}</p>")
    assert ndvi("in") == pytest.approx(index_of(1718 - offset, 3338 - offset))


@pytest.mark.parametrize(
    ("scene", "red", "offset"),
    [
        ("T01KAB_20230821T221941_", 1718, 1000),
        ("T01KAB_20230821T221941_", 418, 0),  # The provider has taken the offset out.
        ("T01KAB_20190821T221941_", 1718, 0),
        ("T01KAB_20190821T221941_", 1218, 1000),  # It was processed again.
        ("", 418, 0),
    ],
)
def test_sentinel_2_band_files_without_metadata(scene, red, offset):
    files = [band_file(f"in/{scene}B04.tif", red), band_file(f"in/{scene}B08.tif", 3338)]
    for inputs in (files, ["in"]):
        assert ndvi_of(stacked(*inputs)) == pytest.approx(index_of(red - offset, 3338 - offset))


def write_landsat_8(folder="in"):
    values = {4: 8143, 5: 18391}
    return [band_file(f"{folder}/{OLI_LEVEL_2}_SR_B{band}.TIF", values.get(band, 9000), 30) for band in range(1, 8)]


def test_landsat_8_level_2_in_every_form(data, ndvi):
    files = write_landsat_8()
    expected = index_of(8143 * 2.75e-5 - 0.2, 18391 * 2.75e-5 - 0.2)
    assert round(expected, 3) == 0.855
    assert ndvi(files[0]) == pytest.approx(expected)  # without its MTL
    metadata = shutil.copy(data / f"products/landsat8-c2l2/{OLI_LEVEL_2}_MTL.txt", "in")
    with tarfile.open("product.tar", "w") as archive:
        for path in Path("in").iterdir():
            archive.add(path, path.name)
    for given in (metadata, "in", "product.tar", shutil.make_archive("product", "gztar", "in"), files[2]):
        assert ndvi(given) == pytest.approx(expected)
    assert not list(Path().glob("*.properties"))
    Path(files[4]).unlink()
    refused(f"{OLI_LEVEL_2}_SR_B5.TIF", "stackbands", INPUTS=[metadata], OUTPUT="stack.vrt")


def test_an_mtl_in_json_leaves_out_the_gains_of_level_1():
    write_landsat_8()

    def gains(gain, offset):
        return {
            f"REFLECTANCE_{key}_BAND_{n}": value
            for n in range(1, 8)
            for key, value in (("MULT", gain), ("ADD", offset))
        }

    contents = {f"FILE_NAME_BAND_{n}": f"{OLI_LEVEL_2}_SR_B{n}.TIF" for n in range(1, 8)}
    groups = {
        "IMAGE_ATTRIBUTES": {"SPACECRAFT_ID": "LANDSAT_9", "SENSOR_ID": "OLI_TIRS"},
        "LEVEL1_RADIOMETRIC_RESCALING": gains(2e-5, -0.1),
        "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": gains(2.75e-5, -0.2),
        "PRODUCT_CONTENTS": contents | {"PROCESSING_LEVEL": "L2SP"},
    }
    metadata = text_file(f"in/{OLI_LEVEL_2}_MTL.json", json.dumps({"LANDSAT_METADATA_FILE": groups}))
    assert ndvi_of(stacked(metadata)) == pytest.approx(0.855, abs=5e-4)


def test_landsat_7_collection_1_surface_reflectance():
    for band, value in ((3, 500), (4, 3000)):
        values = np.array([[value, -9999]], np.int16)
        raster(f"in/LE07_L1TP_141041_20070110_20170105_01_T1_sr_band{band}.tif", values)
    assert ndvi_of(stacked("in"))[0] == pytest.approx([index_of(500, 3000), np.nan], nan_ok=True)


def test_real_landsat_5_gives_top_of_atmosphere_reflectance(data, ndvi):
    folder = data / "products/landsat5-l1"
    before = sorted(folder.iterdir())
    # Chander et al. (2009): reflectance = pi x radiance x distance² / (irradiance x sin(elevation)).
    sun = math.pi * 1.0129**2 / math.sin(math.radians(49.75588889))
    red = (pixels(folder / f"{TM_LEVEL_1}_B3.TIF") * 1.044 - 2.21398) / 1536 * sun
    nir = (pixels(folder / f"{TM_LEVEL_1}_B4.TIF") * 0.876 - 2.38602) / 1031 * sun
    index = ndvi(folder)
    water = nir < 0.04
    assert index[~water] == pytest.approx(index_of(red, nir)[~water], abs=1e-5)
    assert index[water] == pytest.approx(np.minimum(index_of(red, nir), 0)[water], abs=1e-5)
    assert opened(stacked(folder)).GetRasterBand(4).GetScale() == pytest.approx(0.876 / 1031 * sun, rel=1e-3)
    assert sorted(folder.iterdir()) == before


def test_landsat_5_without_its_mtl_is_stacked_only_on_request():
    files = [band_file(f"{TM_LEVEL_1}_B{band}.TIF", value, 30, "uint8") for band, value in ((3, 20), (4, 80))]
    refused(f"{TM_LEVEL_1}_MTL.txt", "stackbands", INPUTS=files, OUTPUT="stack.vrt")
    assert ndvi_of(stacked(*files, SENSOR="plain")) == pytest.approx(0.6)


def test_real_planetscope_is_not_misled_by_its_colour_tags(data, ndvi):
    folder = data / "products/planetscope"
    _, _, red, nir = pixels(folder / f"{PLANET}.tif").astype(float)
    with np.errstate(invalid="ignore"):
        expected = index_of(red * 2.14155262585e-05, nir * 3.22221688359e-05)
    expected[(red == 0) | (nir == 0)] = np.nan
    for given in (folder, folder / f"{PLANET}.tif", folder / f"{PLANET}_metadata.xml"):
        assert np.allclose(ndvi(given), expected, atol=1e-6, equal_nan=True)
    metadata = shutil.copy(folder / f"{PLANET}_metadata.xml", ".")
    refused(f"{PLANET}.tif", "stackbands", INPUTS=[metadata], OUTPUT="stack.vrt")


def test_planetscope_surface_reflectance_in_eight_bands(ndvi):
    values = np.arange(500, 4500, 500, dtype=np.uint16).reshape(8, 1, 1)
    image = raster("20201020_162847_94_2416_3B_AnalyticMS_SR_8b_harmonized_clip.tif", values)
    assert ndvi(image) == pytest.approx(index_of(3000, 4000))


def test_a_folder_must_hold_exactly_one_product():
    Path("in").mkdir()
    refused("holds no Sentinel-2", "stackbands", INPUTS=["in"], OUTPUT="stack.vrt")
    write_landsat_8()
    band_file("in/T01KAB_20230821T221941_B04.tif", 500)
    refused("holds 2 products", "stackbands", INPUTS=["in"], OUTPUT="stack.vrt")


def test_a_product_by_path_is_protected_and_nothing_is_written_beside_it():
    files = write_landsat_8()
    refused("also an input", "classifyndvi", INPUT="in", THRESHOLDS="0.2,0.5", OUTPUT=files[6])
    before = folder_state()
    ndvi_of("in")
    assert {path: content for path, content in folder_state().items() if "out" not in path.parts} == before


def test_the_files_of_a_product_are_listed_for_resuming(safe):
    assert (safe / "MTD_MSIL2A.xml").absolute() in map(Path, open_product(safe).files)
    archive = shutil.make_archive("product", "zip", "in")
    assert Path(archive) in map(Path, open_product(archive).files)


def test_a_layer_that_gdal_made_of_sentinel_2_gets_its_offset():
    def add_offset(dataset):
        for number in (1, 2):
            dataset.GetRasterBand(number).SetMetadataItem("BOA_ADD_OFFSET", "-1000")

    names = ("B4, central wavelength 665 nm", "B8, central wavelength 842 nm")
    image = raster("export.tif", [[[1718]], [[3338]]], dtype="uint16", names=names, edit=add_offset)
    assert ndvi_of(image) == pytest.approx(0.530, abs=5e-4)


@pytest.mark.parametrize(("red", "nir"), [(8143, 18391), (239, 3058)])
def test_an_earth_engine_export_of_landsat_is_scaled_once(red, nir, ndvi):
    values = np.array([red, nir, nir], np.uint16).reshape(3, 1, 1)
    assert ndvi(raster("export.tif", values, names=("SR_B4", "SR_B5", "SR_B6"))) == pytest.approx(0.855, abs=5e-4)


def test_the_shipped_model_maps_a_product_as_it_maps_its_stack():
    bands, _ = forest_scene((96, 96))
    image = raster(f"in/{PLANET}_SR.tif", bands.astype(np.uint16) * 20)
    run("segment", INPUT="in", OUTPUT="by_path.tif")
    run("segment", INPUT=stacked(image), OUTPUT="stacked.tif")
    assert pixels("by_path.tif").all()
    assert np.array_equal(pixels("by_path.tif"), pixels("stacked.tif"))
