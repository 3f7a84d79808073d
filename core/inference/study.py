"""Checks the inputs of a forest study before any map is made, and finds the bands for both of its methods."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..labels.classmap import ClassMap
from ..labels.matching import Codes, for_learning
from ..labels.pairing import pair_classes
from ..legend import Legend, for_new_map
from ..progress import Progress
from ..rasters.bands import find_band, require_bands
from ..rasters.raster import Raster
from ..vegetation.job import NdviImage
from .predictor import ModelSettings, Predictor

# The band of each colour in the usual orders, by the numbers of the red and the near-infrared band.
_USUAL_ORDERS = {
    (3, 4): {"blue": 1, "green": 2},
    (3, 5): {"blue": 1, "green": 2},  # with a red edge between them
    (1, 4): {"blue": 3, "green": 2},
    (2, 1): {"blue": 4, "green": 3},
    (2, 3): {"green": 1},
}


@dataclass(frozen=True)
class StudyBands:
    """The bands for NDVI and for the network, counted from 1."""

    red: int | None
    nir: int | None
    network: tuple[int, ...]  # in the model's order; empty to have them found


def check_study(
    image: Raster, codes: Codes, table: ClassMap | None, model: ModelSettings, given: StudyBands, progress: Progress
) -> StudyBands:
    """Refuses a study that could not be finished, given the reference's `codes`. Fills in the bands not `given`."""
    silent = Progress(is_cancelled=progress.is_cancelled)  # The steps that make the maps say all this again.
    require_bands(image, [band for band in (given.red, given.nir) if band])
    settings = replace(model, bands=given.network, device="cpu", fast=False)
    if given.red and given.nir and not given.network:
        with Predictor(settings, silent) as predictor:
            settings = replace(settings, bands=_from_red_and_nir(image, given, predictor.description.bands))
    with Predictor(settings, silent) as predictor:
        imagery = predictor.imagery_of(image, silent)
        legend = predictor.description.classes
        if not predictor.description.architecture:
            predictor.configure(imagery, silent)
            legend = predictor.legend()
    band_of = dict(zip(predictor.description.bands, imagery.bands, strict=False))
    ndvi = NdviImage.of(image, given.red or band_of.get("red") or None, given.nir or band_of.get("nir") or None)

    class_map = for_learning(codes, table, only_forest_types=True)
    ndvi_legend = for_new_map(class_map.classes_of(codes.values), class_map.legend)
    pair_classes([_codes_of_map("NDVI", ndvi_legend), _codes_of_map("DeepLab", legend)], codes, table)
    return StudyBands(red=ndvi.red, nir=ndvi.nir, network=settings.bands)


def _from_red_and_nir(image: Raster, given: StudyBands, channels: tuple[str, ...]) -> tuple[int, ...]:
    """The bands for a model's channels that RED_BAND and NIR_BAND imply, or none if they imply nothing."""
    if not given.red or not given.nir:
        return ()
    if (find_band(image, "red"), find_band(image, "nir")) == (given.red, given.nir):
        return ()  # The image names its bands, so the model finds them by itself.
    band_of = {"red": given.red, "nir": given.nir} | _USUAL_ORDERS.get((given.red, given.nir), {})
    bands = tuple(band_of[name] for name in channels if name in band_of and band_of[name] <= len(image.bands))
    # Three bands of colour infrared lack only blue.
    lacks_only_blue = len(bands) == len(image.bands) == 3 and len(channels) == 4
    if lacks_only_blue:
        return tuple(0 if name == "blue" else band_of[name] for name in channels)
    return bands if len(bands) == len(channels) else ()


def _codes_of_map(name: str, legend: Legend) -> Codes:
    """The codes that a map with this legend will have."""
    return Codes(frozenset(legend), legend, is_ours=True, layer=name)
