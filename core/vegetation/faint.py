"""Finds how dark the near infrared must be for NDVI to be only noise.

Over dark water, red and near infrared are both next to nothing, and their ratio can be as high as a forest's.
"""

from __future__ import annotations

from itertools import islice

import numpy as np

from ..geo.grid import spread
from ..rasters.bands import sensor_of
from ..rasters.margins import read_image
from ..rasters.raster import Band, Raster

# Leaves reflect 0.2 to 0.5 of the near infrared, and forest in the shade of a hill still seems to reflect 0.05.
_FAINTEST_REFLECTANCE = 0.04
# Where the unit is not declared, the limit is also kept under this share of the scene's bright ground.
_SHARE_OF_BRIGHT = 0.15
_BRIGHT_PERCENTILE = 95
_BRIGHTEST_REFLECTANCE = 2  # larger values are taken for reflectance times 10,000
_WHOLE_REFLECTANCE = 10_000
# The largest scales that turn stored values into reflectance. Those that give radiance are larger.
_LARGEST_SCALE, _LARGEST_BYTE_SCALE = 2e-4, 0.02
_CHIPS, _CHIP_SIDE = 16, 64


def faintest_vegetation(raster: Raster, nir: int) -> float:
    """The scaled near-infrared value below which nothing is vegetation, or 0 for the raw counts of a camera."""
    band = raster.bands[nir - 1]
    if _declares_reflectance(band):
        return _FAINTEST_REFLECTANCE
    is_raw = band.dtype.startswith("uint") and band.offset >= 0
    if is_raw and (band.dtype == "uint8" or sensor_of(raster) is None):
        return 0.0
    bright = _bright_ground(raster, nir) * band.scale + band.offset
    unit = 1 if bright <= _BRIGHTEST_REFLECTANCE else _WHOLE_REFLECTANCE
    return max(min(_FAINTEST_REFLECTANCE * unit, _SHARE_OF_BRIGHT * bright), 0.0)


def _declares_reflectance(band: Band) -> bool:
    return 0 < band.scale <= (_LARGEST_BYTE_SCALE if band.dtype == "uint8" else _LARGEST_SCALE)


def _bright_ground(raster: Raster, band: int) -> float:
    """A high stored value of a band, from chips all over the scene. It is 0 if they are all empty."""
    samples = [np.empty(0)]
    for chip in islice(filter(raster.may_have_data, spread(raster.grid.whole, _CHIP_SIDE)), _CHIPS):
        cells = read_image(raster, chip, (band,))
        samples.append(cells.values[0].ravel() if cells.valid is None else cells.values[0][cells.valid])
    values = np.concatenate(samples)
    return float(np.percentile(values, _BRIGHT_PERCENTILE)) if values.size else 0.0
