"""Stacking the band files of a KOMPSAT product."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import BGRN, opened, pixels, raster, refused, run, text_file

COLOURS = {"P": "Panchromatic", "N": "Near Infrared", "B": "Blue", "G": "Green", "R": "Red"}


def write_bands(scene, prefix="", suffix=".tif"):
    """Writes four band files of two pixels each. The second pixel is the empty margin."""
    for letter, value in zip("BGRN", (1000, 2000, 3000, 9000), strict=True):
        raster(f"{scene}_{prefix}{letter}{suffix}", np.array([[value, 0]], np.uint16))


def write_product():
    """Writes a product and returns its _Aux.xml. The nth band of COLOURS has the gain n / 100 and the offset -n."""
    elements = "".join(
        f"<MS{n}><ImageFileName>K3_{letter}.tif</ImageFileName><ImageColor>{colour}</ImageColor>"
        f"<RadianceConversion><Gain>{n / 100}</Gain><Offset>-{n}</Offset></RadianceConversion></MS{n}>"
        for n, (letter, colour) in enumerate(COLOURS.items())
    )
    write_bands("K3")
    return text_file("K3_Aux.xml", f"<Auxiliary><Image>{elements}</Image></Auxiliary>", "utf-8-sig")


@pytest.mark.parametrize("given", ["K3_Aux.xml", "K3_G.tif"])
def test_ndvi_of_a_stack_is_from_radiance(given):
    write_product()
    run("stackkompsat", INPUT=given, OUTPUT="elsewhere/stack.vrt")
    run("classifyndvi", INPUT="elsewhere/stack.vrt", THRESHOLDS="0.2,0.5", OUTPUT="map.tif", NDVI="ndvi.tif")
    red = 0.04 * 3000 - 4
    nir = 0.01 * 9000 - 1
    assert pixels("ndvi.tif")[0] == pytest.approx([(nir - red) / (nir + red), np.nan], nan_ok=True)


def test_missing_parts_are_named():
    metadata = write_product()
    Path("K3_N.tif").unlink()
    refused("K3_N.tif", "stackkompsat", INPUT=metadata, OUTPUT="stack.vrt")
    Path(metadata).unlink()
    refused("K3_Aux.xml", "stackkompsat", INPUT="K3_B.tif", OUTPUT="stack.vrt")


@pytest.mark.parametrize(
    ("pattern", "prefix", "suffix", "gains", "last_offset"),
    [
        ("K3A_*", "", ".tif", [0.0362, 0.0249, 0.0229, 0.0130], -10.2834),
        ("K3_*", "P", ".tiff", [0.0275, 0.0382, 0.0294, 0.0192], -13.591),
    ],
)
def test_real_metadata(data, pattern, prefix, suffix, gains, last_offset):
    metadata = next((data / "egis/kompsat").glob(pattern))
    shutil.copy(metadata, ".")
    scene = metadata.name.removesuffix("_Aux.xml")
    write_bands(scene, prefix, suffix)
    stack = opened(run("stackkompsat", INPUT=f"{scene}_{prefix}N{suffix}", OUTPUT="stack.vrt")["OUTPUT"])
    layers = [stack.GetRasterBand(number) for number in (1, 2, 3, 4)]
    assert [(band.GetDescription(), band.GetScale()) for band in layers] == list(zip(BGRN, gains, strict=True))
    assert layers[3].GetOffset() == last_offset
    assert stack.ReadAsArray()[:, 0, 0].tolist() == [1000, 2000, 3000, 9000]


@pytest.mark.parametrize(("real", "broken"), [("<Gain>0.04<", "<Gain>inf<"), ("<Offset>-4<", "<Offset>NaN<")])
def test_a_gain_or_offset_that_is_no_number_is_refused(real, broken):
    metadata = Path(write_product())
    metadata.write_bytes(metadata.read_bytes().replace(real.encode(), broken.encode()))
    refused("of the red band, which cannot be right", "stackkompsat", INPUT=metadata, OUTPUT="stack.vrt")


def test_the_band_files_are_protected():
    metadata = write_product()
    Path("link.vrt").hardlink_to("K3_N.tif")
    refused("also an input", "stackkompsat", INPUT=metadata, OUTPUT="link.vrt")


def test_stackbands_reads_the_same_product():
    run("stackkompsat", INPUT=write_product(), OUTPUT="out/old.vrt")
    run("stackbands", INPUTS=["."], OUTPUT="out/new.vrt")
    assert Path("out/new.vrt").read_bytes() == Path("out/old.vrt").read_bytes()
