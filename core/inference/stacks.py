"""Names the bands of a stack, which may hold measures such as a canopy height beside its colours.

Fine-tuning and mapping both name bands in this way, so a fine-tuned model finds its bands again.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from ..errors import LandsightError
from ..language import tr
from ..rasters.bands import band_names, band_roles
from ..rasters.raster import Raster
from .band_choice import choose_bands, data_bands, guessed_colours
from .band_order import SPECTRUM
from .description import Description
from .scene_sample import sample_scene

# How bands are named that hold something other than light.
_MEASURE = re.compile(
    r"height|elev|slope|aspect|index|(?<![a-z])(chm|n?dsm|d[et]m|nd[a-z]i|evi)(?![a-z])|수고|고도", re.I
)
_FEWEST_COLOURS = 3
_SAMPLE_CHIPS = 16


def measure_bands(raster: Raster) -> list[int]:
    """The bands that are not light, counted from 1. Their names say so, or their values are unlike the colours'."""
    bands = data_bands(raster)
    unlike = _unlike_the_colours(raster, bands)
    roles = band_roles(raster)
    measures = []
    for band in bands:
        text = raster.bands[band - 1].description
        is_named_colour = bool(text and roles[band - 1])
        if _MEASURE.search(text) or (band in unlike and not is_named_colour):
            measures.append(band)
    return measures


def _unlike_the_colours(raster: Raster, bands: list[int]) -> list[int]:
    """The bands of another data type than most, or with fractions where most have whole numbers."""
    if len(bands) <= _FEWEST_COLOURS:
        return []
    types = [raster.bands[band - 1].dtype for band in bands]
    [(commonest, _)] = Counter(types).most_common(1)
    alike = [band for band, dtype in zip(bands, types, strict=True) if dtype == commonest]
    if len(alike) == len(bands) and raster.dtype(bands).kind == "f":
        # A GeoTIFF has one type for all its bands.
        sample = sample_scene(raster, bands, chips=_SAMPLE_CHIPS)
        if sample is not None:
            alike = [band for band, values in zip(bands, sample, strict=True) if not (values % 1).any()]
    return [band for band in bands if band not in alike] if len(alike) >= _FEWEST_COLOURS else []


def recognised_bands(raster: Raster, model: Description) -> dict[int, str]:
    """The name of each band that is more than a mask, for a model that Landsight trained. Unknown ones get "".

    Colours without a description are told from their pixels. Measures without one are numbered.
    """
    bands = data_bands(raster)
    own_names = band_names(raster)
    has_tone = bool(model.stretch and model.stretch.tone)
    if not has_tone and set(model.bands) <= set(own_names):
        # Such a model took the names of its training imagery as they came, with the tags that GDAL makes up.
        return {band: own_names[band - 1] for band in bands}

    names = {band: own_names[band - 1] if raster.bands[band - 1].description else "" for band in bands}
    measures = measure_bands(raster)
    for number, band in enumerate((band for band in measures if not names[band]), 1):
        names[band] = f"measure {number}"
    if not any(name in SPECTRUM for name in names.values()):
        light = [band for band in bands if band not in measures]
        tagged = {own_names[band - 1]: band for band in light if own_names[band - 1] in SPECTRUM}
        names |= {band: colour for colour, band in guessed_colours(raster, tagged, light).items()}
    return names


def find_named(names: dict[int, str], wanted: str) -> int | None:
    """The one band that has this name, in capitals or not. None if there are none or several.

    >>> find_named({1: "red", 2: "CHM"}, "chm"), find_named({1: ""}, "")
    (2, None)
    """
    found = [band for band, name in names.items() if name and name.lower() == wanted.lower()]
    return found[0] if len(found) == 1 else None


def choose_learnt_bands(raster: Raster, given: Sequence[int], model: Description) -> tuple[int, ...]:
    """As `choose_bands`, for a model that Landsight trained."""
    if not given and all(model.bands):
        names = recognised_bands(raster, model)
        found = {wanted: band for wanted in model.bands if (band := find_named(names, wanted))}
        if len(found) == len(model.bands):
            return tuple(found.values())
        if model.stretch and model.stretch.tone and all(names.values()):
            missing = [wanted for wanted in model.bands if wanted not in found]
            raise LandsightError(
                tr(
                    "The model takes {bands}, but {raster} has {found}. Stack it with {missing}, or set BANDS to the "
                    "image band for each of the model's.",
                    bands=", ".join(model.bands),
                    raster=raster.name,
                    found=", ".join(names.values()),
                    missing=", ".join(missing),
                )
            )
    return choose_bands(raster, given, model.bands, len(model.bands))
