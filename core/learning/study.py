"""A forest study: maps an image by each method that suits it, and scores the maps on ground that none learnt from.

The methods are NDVI thresholds, a network, and learning from the reference. The first and the last see the reference
on one colour of a checkerboard, and all are scored on the other.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ..accuracy.assessment import Settings, assess
from ..accuracy.results import Assessment
from ..errors import Cancelled, LandsightError
from ..geo.features import Features
from ..inference.job import segment
from ..inference.predictor import ModelSettings, Predictor
from ..labels.classmap import ClassMap
from ..labels.matching import Codes, for_learning
from ..labels.pairing import pair_classes
from ..labels.reference import open_reference
from ..language import tr
from ..legend import Legend, for_new_map
from ..progress import Progress
from ..rasters.bands import find_band, require_bands
from ..rasters.raster import Raster, describe
from ..vegetation.fitting_job import fit_rule
from ..vegetation.job import NdviImage, map_classes
from .job import Lesson, learn

# The methods, as the report and METRICS name them.
NDVI, NETWORK, LEARN = "NDVI", "DeepLab", "Learn"

# The band of each colour in the usual orders, by the numbers of the red and the near-infrared band.
_USUAL_ORDERS = {
    (3, 4): {"blue": 1, "green": 2},
    (3, 5): {"blue": 1, "green": 2},  # with a red edge between them
    (1, 4): {"blue": 3, "green": 2},
    (2, 1): {"blue": 4, "green": 3},
    (2, 3): {"green": 1},
}


@dataclass(frozen=True)
class Study:
    """What the user gave. Bands are counted from 1, and found by themselves if they are not given."""

    image: Raster
    reference: Raster | Features
    field: str = ""
    class_map: ClassMap | None = None
    model: Path | None = None  # None for the shipped one
    bands: tuple[int, ...] = ()  # in the model's order
    red: int | None = None
    nir: int | None = None


@dataclass(frozen=True)
class _Methods:
    """The methods that suit an image. Learning suits any."""

    ndvi: NdviImage | None
    network: ModelSettings | None
    network_legend: Legend
    left_out: dict[str, str]  # the reason, by method


def run_study(study: Study, maps: dict[str, Path], folder: Path, progress: Progress) -> Assessment:
    """Writes each suitable method's map to its path in `maps`, and compares them. `folder` is for working files.

    The assessment's maps are named after their methods. Its warnings say why any other method was left out.
    """
    image = study.image
    reference = open_reference(study.reference, image, study.field, progress.part(0, 0.03))
    methods = _suitable_methods(study, progress.quiet())
    _require_pairing(methods, reference.codes(progress.part(0.03, 0.05)), study.class_map)

    # The quick methods come first, so that a reference that cannot be learnt from is found out early.
    if methods.ndvi:
        progress.info(
            tr(
                "{method}: red is band {red} and near infrared is band {nir}.",
                method=NDVI,
                red=methods.ndvi.red,
                nir=methods.ndvi.nir,
            )
        )
        rule, legend, _ = fit_rule(methods.ndvi, reference, study.class_map, "fitting", progress.part(0.05, 0.1), None)
        map_classes(methods.ndvi, rule, legend, maps[NDVI], None, progress.part(0.1, 0.15), None)
        progress.info("THRESHOLDS={THRESHOLDS} CLASSES={CLASSES}".format(**rule.as_text()))
    progress.info(f"{LEARN}:")
    lesson = Lesson(image, study.reference, study.field, study.class_map, part="fitting", only_forest_types=True)
    learn(lesson, folder / "learnt.onnx", maps[LEARN], progress.part(0.15, 0.7))
    if methods.network:
        progress.info(f"{NETWORK}:")
        segment(image, methods.network, maps[NETWORK], progress=progress.part(0.7, 0.9))

    rasters = [describe(maps[name], name) for name in (NDVI, NETWORK, LEARN) if name not in methods.left_out]
    settings = Settings(field=study.field, class_map=study.class_map, part="scoring")
    assessment = assess(rasters, study.reference, settings, progress=progress.part(0.9, 1))
    reasons = [
        tr("{method} was left out, because it does not suit this image.", method=method) + f" {reason}"
        for method, reason in methods.left_out.items()
    ]
    return replace(assessment, warnings=reasons + assessment.warnings)


def _suitable_methods(study: Study, progress: Progress) -> _Methods:
    """Finds the bands for NDVI and for the network. Bands that do not exist and a broken model are errors."""
    image = study.image
    require_bands(image, [band for band in (study.red, study.nir, *study.bands) if band])
    settings = ModelSettings(model=study.model, bands=study.bands)
    left_out = {}
    band_of: dict[str, int] = {}
    legend: Legend = {}
    if study.red and study.nir and not study.bands:
        with Predictor(replace(settings, device="cpu"), progress) as predictor:
            settings = replace(settings, bands=_from_red_and_nir(study, predictor.description.bands))
    with Predictor(replace(settings, device="cpu", fast=False), progress) as predictor:
        description = predictor.description
        if len(settings.bands) == len(description.bands):
            band_of = dict(zip(description.bands, settings.bands, strict=True))
        try:
            imagery = predictor.imagery_of(image.uncut(), progress)
        except Cancelled:
            raise
        except LandsightError as error:
            left_out[NETWORK] = str(error)
        else:
            band_of = dict(zip(description.bands, imagery.bands, strict=False))
            legend = description.classes
            if not description.architecture:
                predictor.configure(imagery, progress)
                legend = predictor.legend()
    ndvi = None
    try:
        ndvi = NdviImage.of(image, study.red or band_of.get("red") or None, study.nir or band_of.get("nir") or None)
    except LandsightError as error:
        left_out[NDVI] = str(error)
    return _Methods(ndvi, None if NETWORK in left_out else settings, legend, left_out)


def _require_pairing(methods: _Methods, codes: Codes, table: ClassMap | None) -> None:
    """Refuses, before any map is made, a reference whose classes could not be paired with those of the maps."""
    class_map = for_learning(codes, table, only_forest_types=True)
    maps = [_codes_of_map(LEARN, for_new_map(class_map.classes_of(codes.values), class_map.legend))]
    if methods.network:
        maps.append(_codes_of_map(NETWORK, methods.network_legend))
    pair_classes(maps, codes, table)


def _from_red_and_nir(given: Study, channels: tuple[str, ...]) -> tuple[int, ...]:
    """The bands for a model's channels that RED_BAND and NIR_BAND imply, or none if they imply nothing."""
    image = given.image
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
