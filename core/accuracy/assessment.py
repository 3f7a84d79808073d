"""Assesses one map or several against a reference: on every pixel, and on a sample of points."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..errors import LandsightError
from ..geo.features import Features
from ..labels.classmap import ClassMap
from ..labels.matching import Codes, for_scoring, require_shared_class
from ..labels.raster_reference import RasterReference, align_raster
from ..labels.reference import Reference, open_reference
from ..language import tr
from ..legend import Entry
from ..options import MAX_POINTS
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..rasters.writing import ClassWriter
from ..runtime.engine import Workers
from .census import AGREE, DISAGREE, Census, Request, take_census
from .points import read_points
from .results import Assessment
from .scoring import Settings, joined_codes, map_codes, score_pixels, score_points

MAX_MAPS = 20


def assess(
    rasters: Sequence[Raster],
    source: Raster | Features,
    settings: Settings,
    disagreement: Path | None = None,
    progress: Progress = SILENT,
    workers: Workers | None = None,
) -> Assessment:
    """Several maps are scored on the first one's grid, where all of them have data."""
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
        return score_points(maps, source.name, points, census, settings)
    reference = open_reference(source, rasters[0], settings.field, progress.part(0, 0.2))
    class_map, codes, census = _count(maps, reference, settings, disagreement, progress.part(0.2, 1), workers)
    return score_pixels(maps, source.name, reference, class_map, codes, census, settings)


def _count(
    maps: Sequence[RasterReference],
    reference: Reference,
    settings: Settings,
    disagreement: Path | None,
    progress: Progress,
    workers: Workers | None,
) -> tuple[ClassMap, Codes, Census]:
    """The class map depends on which codes occur. A glance guesses it, and a wrong guess repeats the pass."""
    glimpsed = reference.codes(sample_only=True), joined_codes([layer.codes(sample_only=True) for layer in maps])
    try:
        class_map = for_scoring(glimpsed[0], settings.class_map, glimpsed[1])
    except LandsightError:
        if glimpsed[1].is_ours and glimpsed[0].values:
            raise
        class_map = ClassMap()
    while True:
        with ExitStack() as stack:
            request = Request(settings.points, seed=settings.seed, part=settings.part)
            if disagreement:
                legend = {
                    AGREE: Entry(AGREE, tr("Agree"), "#dfe7ec"),
                    DISAGREE: Entry(DISAGREE, tr("Disagree"), "#c51b7d"),
                }
                about = {"method": "disagreement", "source": maps[0].raster.name}
                writer = stack.enter_context(ClassWriter(disagreement, reference.grid, legend, about))
                request = replace(request, on_disagreement=writer.write)
            census = take_census(maps, (reference, class_map), request, progress, workers)
        codes, mapped = reference.with_values(census.codes[-1]), map_codes(maps, census)
        guessed, class_map = class_map, for_scoring(codes, settings.class_map, mapped)
        if all(guessed.class_of(code) == class_map.class_of(code) for code in codes.values):
            if codes.values and mapped.values:
                require_shared_class(codes, class_map, mapped)
            return class_map, codes, census
