"""Assesses one map or several against a reference: on every pixel, and on a sample of points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.grid import Window
from ..geo.session import closing_handles
from ..labels.classmap import UNMATCHED, ClassMap
from ..labels.matching import Codes
from ..labels.pairing import Pairing, pair_classes
from ..labels.raster_reference import RasterReference, align_raster
from ..labels.reference import Reference, open_reference
from ..language import tr
from ..legend import Entry
from ..options import DEFAULT_POINTS, MAX_POINTS
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..rasters.writing import ClassWriter
from ..runtime.engine import Workers
from .census import Census, Request, take_census
from .ground import Ground
from .labelled_points import read_points
from .results import Assessment
from .scoring import Counted, mapped_hectares, score_pixels, score_points
from .tally import AGREE, DISAGREE

MAX_MAPS = 20


@dataclass(frozen=True)
class Settings:
    """How to read the reference, and how to sample it."""

    field: str = ""  # holds the codes of a vector reference; empty to have it found
    class_map: ClassMap | None = None  # turns the reference's codes into classes; None to have it chosen
    points: int = DEFAULT_POINTS  # how many to draw, unless the reference is itself points
    seed: int = 0
    part: str = "all"  # all of the reference, or one half of a checkerboard laid over it


@closing_handles()
def assess(
    rasters: Sequence[Raster],
    source: Raster | Features,
    settings: Settings,
    disagreement: Path | None = None,
    progress: Progress = SILENT,
    workers: Workers | None = None,
) -> Assessment:
    """Scores class rasters against `source`, which is a class raster, polygons or labelled points.

    Several maps are scored on the first one's grid, where all of them have data and none of their models learnt. If
    `disagreement` is given, a raster is written there that shows where the first map and the reference differ.
    """
    if len(rasters) > MAX_MAPS or settings.points > MAX_POINTS:
        raise LandsightError(
            tr(
                "The limits are {max_maps} maps and {max_points:,} points. Use fewer.",
                max_maps=MAX_MAPS,
                max_points=MAX_POINTS,
            )
        )
    rasters = _with_distinct_names(rasters)
    maps = [align_raster(raster, rasters[0], as_codes=False) for raster in rasters]
    request = Request(seed=settings.seed, ground=Ground.of(rasters, settings.part))

    if isinstance(source, Features) and source.kind == "point":
        if disagreement:
            raise LandsightError(
                tr("Points give no DISAGREEMENT map. Leave it out: the SAMPLE output shows which points disagree.")
            )
        points = read_points(source, rasters[0], settings.field, progress.part(0, 0.1))

        def look_up(class_maps: Sequence[ClassMap]) -> tuple[Census, Codes]:
            wanted = replace(request, lookups=points.pixels, class_maps=class_maps)
            return take_census(maps, None, wanted, progress.part(0.1, 1), workers), points.codes

        return score_points(_count(maps, points.codes, look_up, settings, progress), points)

    reference = open_reference(source, rasters[0], settings.field, progress.part(0, 0.2))

    def compare(class_maps: Sequence[ClassMap]) -> tuple[Census, Codes]:
        with ExitStack() as stack:
            wanted = replace(request, points=settings.points, class_maps=class_maps)
            if disagreement:
                writer = stack.enter_context(_disagreement_writer(disagreement, maps[0], reference))
                wanted = replace(wanted, on_disagreement=writer.write)
            census = take_census(maps, reference, wanted, progress.part(0.2, 1), workers)
        return census, reference.with_values(census.codes[-1])

    counted = _count(maps, reference.codes(sample_only=True), compare, settings, progress)
    return score_pixels(counted, reference, settings.seed)


def classes_in_window(assessment: Assessment, window: Window) -> np.ndarray:
    """The (rows, columns, maps) classes of the assessed maps in a window that is no larger than a thumbnail."""
    part = assessment.rasters[0].cut(window)
    maps = [align_raster(raster, part, as_codes=False) for raster in (part, *assessment.rasters[1:])]
    return take_census(maps, None, Request(class_maps=assessment.pairing.class_maps[:-1])).thumbnail


def _with_distinct_names(rasters: Sequence[Raster]) -> Sequence[Raster]:
    """The maps, each with its number after its name if any two share a name."""
    if len({raster.name for raster in rasters}) == len(rasters):
        return rasters
    return [replace(raster, name=f"{raster.name} ({number})") for number, raster in enumerate(rasters, 1)]


def _count(
    maps: Sequence[RasterReference],
    some_codes: Codes,
    count: Callable[[Sequence[ClassMap]], tuple[Census, Codes]],
    settings: Settings,
    progress: Progress,
) -> Counted:
    """Pairs the classes and takes the census. Given class maps, `count` returns it with all the reference's codes.

    The right pairing depends on which codes occur, and only the census shows them all. So it is first guessed from
    samples, and the census is taken again if the guess was wrong.
    """
    samples = [layer.codes(sample_only=True) for layer in maps]
    try:
        guess = pair_classes(samples, some_codes, settings.class_map).class_maps
    except LandsightError:
        # The refusal may come only from what the samples missed.
        guess = [*(ClassMap() for _ in maps), ClassMap(others=UNMATCHED)]
    census, codes = count(guess)
    map_codes = [layer.with_values(found) for layer, found in zip(maps, census.codes, strict=False)]
    pairing = pair_classes(map_codes, codes, settings.class_map)
    if not pairing.gives_same_classes(guess):
        census, _ = count(pairing.class_maps)
    whole_maps = [_whole_map(maps, index, pairing, census, progress) for index in range(len(maps))]
    return Counted(maps, pairing, census, whole_maps, settings.part)


def _whole_map(
    maps: Sequence[RasterReference], index: int, pairing: Pairing, census: Census, progress: Progress
) -> dict[int, float]:
    """The hectares of each class on all of one map. One that the census saw only in part is counted by itself."""
    raster, first = maps[index].raster, maps[0].raster
    if index == 0 or (raster.grid == first.grid and not first.is_virtual):
        return mapped_hectares(census, index)
    request = Request(class_maps=[pairing.class_maps[index]])
    by_itself = take_census([align_raster(raster, raster, as_codes=False)], None, request, progress.quiet())
    return mapped_hectares(by_itself, 0)


def _disagreement_writer(path: Path, first_map: RasterReference, reference: Reference) -> ClassWriter:
    legend = {
        AGREE: Entry(AGREE, "Agree", "#dfe7ec"),
        DISAGREE: Entry(DISAGREE, "Disagree", "#c51b7d"),
    }
    about = {"method": "disagreement", "source": first_map.raster.name}
    return ClassWriter(path, reference.grid, legend, about, see_through=[AGREE])
