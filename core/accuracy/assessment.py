"""Assesses one map or several against a reference: on every pixel, and on a sample of points."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import LandsightError
from ..geo.features import Features
from ..labels.classmap import ClassMap
from ..labels.matching import Codes, for_scoring, require_shared_class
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
from .labelled_points import read_points
from .results import Assessment
from .scoring import joined_codes, map_codes, score_pixels, score_points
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


def assess(
    rasters: Sequence[Raster],
    source: Raster | Features,
    settings: Settings,
    disagreement: Path | None = None,
    progress: Progress = SILENT,
    workers: Workers | None = None,
) -> Assessment:
    """Scores class rasters against `source`, which is a class raster, polygons or labelled points.

    Several maps are scored on the first one's grid, where all of them have data. If `disagreement` is given, a raster
    is written there that shows where the first map and the reference differ.
    """
    if len(rasters) > MAX_MAPS or settings.points > MAX_POINTS:
        raise LandsightError(f"The limits are {MAX_MAPS} maps and {MAX_POINTS:,} points. Use fewer.")
    maps = [align_raster(raster, rasters[0], as_codes=False) for raster in rasters]

    if isinstance(source, Features) and source.kind == "point":
        if disagreement:
            raise LandsightError(
                "Points give no DISAGREEMENT map. Leave it out: the SAMPLE output shows which points disagree."
            )
        points = read_points(source, rasters[0], settings.field, settings.part, progress.part(0, 0.1))
        census = take_census(maps, None, Request(lookups=points.pixels), progress.part(0.1, 1), workers)
        return score_points(maps, points, census, name=source.name, table=settings.class_map, part=settings.part)

    reference = open_reference(source, rasters[0], settings.field, progress.part(0, 0.2))
    class_map, codes, census = _count_pixels(maps, reference, settings, disagreement, progress.part(0.2, 1), workers)
    return score_pixels(
        maps,
        reference,
        census,
        name=source.name,
        class_map=class_map,
        codes=codes,
        part=settings.part,
        seed=settings.seed,
    )


def _count_pixels(
    maps: Sequence[RasterReference],
    reference: Reference,
    settings: Settings,
    disagreement: Path | None,
    progress: Progress,
    workers: Workers | None,
) -> tuple[ClassMap, Codes, Census]:
    """Takes the census, and returns it with the class map and the reference's codes.

    The right class map depends on which codes occur, and only the census shows them all. So the class map is guessed
    first, and the census is taken again if the guess was wrong.
    """
    guess = _guess_class_map(maps, reference, settings.class_map)
    while True:
        with ExitStack() as stack:
            request = Request(points=settings.points, seed=settings.seed, part=settings.part)
            if disagreement:
                writer = stack.enter_context(_disagreement_writer(disagreement, maps[0], reference))
                request = replace(request, on_disagreement=writer.write)
            census = take_census(maps, (reference, guess), request, progress, workers)
        codes = reference.with_values(census.codes[-1])
        mapped = map_codes(maps, census)
        class_map = for_scoring(codes, settings.class_map, mapped)
        if all(guess.class_of(code) == class_map.class_of(code) for code in codes.values):
            break
        guess = class_map
    if codes.values and mapped.values:
        require_shared_class(codes, class_map, mapped)
    return class_map, codes, census


def _guess_class_map(maps: Sequence[RasterReference], reference: Reference, table: ClassMap | None) -> ClassMap:
    """Chooses a class map from the codes in a sample of each layer."""
    reference_codes = reference.codes(sample_only=True)
    mapped = joined_codes([layer.codes(sample_only=True) for layer in maps])
    try:
        return for_scoring(reference_codes, table, mapped)
    except LandsightError:
        # The refusal may come only from what the samples missed, unless the map has our own, complete legend.
        if mapped.is_ours and reference_codes.values:
            raise
        return ClassMap()


def _disagreement_writer(path: Path, first_map: RasterReference, reference: Reference) -> ClassWriter:
    legend = {
        AGREE: Entry(AGREE, tr("Agree"), "#dfe7ec"),
        DISAGREE: Entry(DISAGREE, tr("Disagree"), "#c51b7d"),
    }
    about = {"method": "disagreement", "source": first_map.raster.name}
    return ClassWriter(path, reference.grid, legend, about)
