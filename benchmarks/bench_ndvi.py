"""Benchmarks of mapping by NDVI."""

from __future__ import annotations

from pathlib import Path

import scenes
from common import NDVI, OUT, TEN_TIMES, flat, require_orfeo, same_share
from timing import faster, orfeo, qgis


def ndvi(data: Path) -> None:
    """`classifyndvi` against Orfeo's BandMath, and its memory."""
    require_orfeo()
    image, index = scenes.synthetic(data) / "image.tif", "(im1b4-im1b3)/(im1b4+im1b3)"
    wide = scenes.upper_half(scenes.synthetic(data, 16_000) / "image.tif")
    ours = qgis("classifyndvi", 5, INPUT=wide, **NDVI)
    theirs = orfeo(
        "BandMath", "-il", wide, "-out", OUT / "otb.tif", "uint8", "-exp", f"{index}<0.2?3:({index}<0.5?1:2)"
    )
    assert same_share(OUT / "ndvi.tif", OUT / "otb.tif") == 1
    faster("classifyndvi, 16000 x 8000 / otbcli_BandMath", ours.seconds, theirs.seconds, 15)
    small, large = (qgis("classifyndvi", INPUT=scenes.repeated(image, size), **NDVI) for size in (8000, TEN_TIMES))
    flat("classifyndvi", small, large, 300)


BENCHMARKS = [ndvi]
