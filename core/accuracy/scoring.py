"""Turns a census into an assessment, against a reference on every pixel or against labelled points."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..arithmetic import cross_table
from ..errors import LandsightError
from ..labels.classmap import CONFLICT, LEFT_OUT, LOWEST_CLASS, NO_DATA, UNMATCHED, ClassMap, listed
from ..labels.matching import Codes, for_scoring, require_shared_class
from ..labels.raster_reference import RasterReference
from ..labels.reference import Reference
from ..labels.window_labels import too_many_values
from ..language import tr
from ..legend import MAX_CLASSES, VEGETATION, Legend, complete
from ..options import DEFAULT_POINTS
from .census import Census, Pair
from .estimates import Design, PairedTest, estimate, paired_test, simple_design
from .giou import generalised, hull_area
from .points import LabelledPoints
from .results import Assessment, MapResult, PixelResult, Sample


@dataclass(frozen=True)
class Settings:
    field: str = ""
    class_map: ClassMap | None = None
    points: int = DEFAULT_POINTS
    seed: int = 0
    part: str = "all"


def joined_codes(codes: Sequence[Codes]) -> Codes:
    """The maps' values as one. Only legends that Landsight wrote are complete."""
    values = frozenset().union(*(each.values for each in codes))
    legend = {value: entry for each in reversed(codes) for value, entry in each.legend.items()}
    ours = [each for each in codes if each.is_ours]
    if ours:
        legend = complete({v for v in values if isinstance(v, int)}.union(*(each.legend for each in ours)), legend)
    return Codes(values, legend, codes[0].egis_level, bool(ours))


def map_codes(maps: Sequence[RasterReference], census: Census) -> Codes:
    return joined_codes([layer.with_values(found) for layer, found in zip(maps, census.codes, strict=False)])


def _legend(classes: set[int], mapped: Codes, class_map: ClassMap) -> Legend:
    if len(classes) > 2 * MAX_CLASSES:
        raise too_many_values("The reference", MAX_CLASSES)
    # A level-1 sheet's palette has no names, and a table's names are the user's latest word.
    return complete(
        classes,
        *((mapped.legend, class_map.legend) if class_map.legend is VEGETATION else (class_map.legend, mapped.legend)),
    )


def _matrix(counts: Counter[Pair], classes: Sequence[int]) -> np.ndarray:
    return np.array([[counts[row, column] for column in classes] for row in classes])


def _reason(pair: Pair) -> str | None:
    """Why a pixel or a point is not scored."""
    if pair[0] < LOWEST_CLASS:
        return tr("Nodata on the map")
    return {
        NO_DATA: tr("No reference, or no label"),
        LEFT_OUT: tr("Left out by the class map"),
        UNMATCHED: tr("Code with no class"),
        CONFLICT: tr("Overlapping polygons of different classes (conflict)"),
    }.get(pair[1])


def _left_out(counts: Counter[Pair]) -> Counter[str]:
    reasons: Counter[str] = Counter()
    for pair, count in counts.items():
        if reason := _reason(pair):
            reasons[reason] += count
    return reasons


def _require_something(left_out: Counter[str], scored: int, unit: str) -> None:
    if not scored:
        reasons = "; ".join(f"{reason.lower()}: {count:,}" for reason, count in left_out.items())
        raise LandsightError(
            f"No {unit} has a class both on the map and in the reference, so their data do not overlap ({reasons}). "
            "Check the layers' nodata values, FIELD and CLASS_MAP."
        )


def _code_notes(class_map: ClassMap, codes: Codes, part: str) -> tuple[list[str], list[str]]:
    """Notes and warnings."""
    notes = [
        class_map.description,
        tr("Codes match by value: 1, 1.0 and “01” are one code, and text ignores letter case."),
    ]
    if left_out := class_map.codes_giving(LEFT_OUT, codes.values):
        notes.append(tr("Codes left out by the class map: {codes}.", codes=listed(left_out)))
    if part != "all":
        notes.append(tr("Only half of the reference is used: the “{part}” squares of a checkerboard.", part=part))
    unmatched = class_map.codes_giving(UNMATCHED, codes.values)
    return notes, [tr("Codes that match no class, and are left out: {codes}.", codes=listed(unmatched))] * bool(
        unmatched
    )


def score_pixels(
    maps: Sequence[RasterReference],
    name: str,
    reference: Reference,
    class_map: ClassMap,
    codes: Codes,
    census: Census,
    settings: Settings,
) -> Assessment:
    grid, left_out = census.grid, _left_out(census.pixels[0])
    if skipped := grid.height * grid.width - census.pixels[0].total():
        left_out += _left_out(Counter({(NO_DATA, NO_DATA): skipped}))
    found = {value for counts in census.pixels for pair in counts if min(pair) >= LOWEST_CLASS for value in pair}
    _require_something(left_out, len(found), "pixel")
    legend = _legend(found, map_codes(maps, census), class_map)
    classes, drawn = list(legend), census.samples[0].rows
    sample = Sample(*grid.to_world(drawn[:, 1] + 0.5, drawn[:, 0] + 0.5), np.searchsorted(classes, drawn[:, 2:]))
    notes, warnings = _code_notes(class_map, codes, settings.part)
    notes = [*reference.notes, *notes]
    if any(getattr(layer, "offset", ()) is None for layer in (*maps, reference)):
        notes.append(tr("Layers on other grids were brought to the first map's by nearest neighbour."))
    if conflicts := sum(count for pair, count in census.pixels[0].items() if pair[1] == CONFLICT):
        warnings.append(
            tr(
                "Reference polygons of different classes overlap on {count:,} pixels, which are left out.",
                count=conflicts,
            )
        )
    results = []
    for index, map_name in enumerate(_names(maps)):
        counts = _matrix(census.pixels[index], classes)
        hectares = _matrix(census.square_metres[index], classes) / 1e4 if census.square_metres else None
        pixels = PixelResult(counts, hectares, *_class_giou(counts, classes, census.extents[index], census.extents[-1]))
        sizes = (counts if hectares is None else hectares).sum(1)
        # The points are a simple random sample, so that estimator stands in where a class got too few of them.
        design = _post_stratified(sample.classes[:, index], sizes, fewest=2)
        how = "post-stratified" if design else "simple"
        results.append(
            _map_result(map_name, sample, index, design or simple_design(len(drawn)), how, sizes, census, pixels)
        )
    tests = _tests(sample, simple_design(len(drawn)))
    return Assessment(
        name, legend, results, sample, tests, left_out, notes, warnings, census.thumbnail, grid, settings.seed
    )


def score_points(
    maps: Sequence[RasterReference], name: str, points: LabelledPoints, census: Census, settings: Settings
) -> Assessment:
    mapped = map_codes(maps, census)
    class_map = for_scoring(points.codes, settings.class_map, mapped)
    require_shared_class(points.codes, class_map, mapped)
    actual = np.array([class_map.class_of(label) for label in points.labels])
    on_maps = census.looked_up.min(1)
    left_out = _left_out(Counter(zip(on_maps[points.on_grid].tolist(), actual[points.on_grid].tolist(), strict=True)))
    left_out += Counter({tr("Outside the map"): int((~points.on_grid).sum())})
    inside = points.on_grid & (on_maps >= LOWEST_CLASS)
    used = inside & (actual >= LOWEST_CLASS)
    _require_something(left_out, int(used.sum()), "point")
    found = {value for counts in census.pixels for value, _ in counts if value >= LOWEST_CLASS} | set(
        actual[used].tolist()
    )
    legend = _legend(found, mapped, class_map)
    classes = list(legend)
    sample = Sample(
        points.x[used], points.y[used], np.searchsorted(classes, np.column_stack([census.looked_up, actual])[used])
    )
    notes, warnings = _code_notes(class_map, points.codes, settings.part)
    carried = None
    if points.strata is not None:
        carried = Design(
            points.strata[used], points.shares, np.bincount(points.strata[~inside], minlength=len(points.shares))
        )
        if not carried.sizes.all():
            raise LandsightError(
                f"A stratum of {name}, with {points.shares[carried.sizes == 0].sum():.1%} of the area, has no labelled "
                "point, so nothing can be said of that area. Label some points of every stratum."
            )
    results = []
    for index, map_name in enumerate(_names(maps)):
        by_class: Counter[int] = Counter()
        for (value, _), size in (census.square_metres or census.pixels)[index].items():
            by_class[value] += size
        sizes = np.array([by_class[value] for value in classes]) / (1e4 if census.square_metres else 1)
        design = carried or _post_stratified(sample.classes[:, index], sizes, fewest=1)
        how = "post-stratified" if not carried else "stratified" if len(carried.shares) > 1 else "simple"
        if design is None:
            lacking = [v for k, v in enumerate(classes) if sizes[k] and k not in sample.classes[:, index]]
            text = tr(
                "No point lies on the class {codes} of {name}, so nothing can be weighted by "
                "area. Label points there too.",
                codes=listed(lacking),
                name=map_name,
            )
            warnings.append(text)
        results.append(_map_result(map_name, sample, index, design, how if design else "none", sizes, census, None))
    tests = _tests(sample, carried or simple_design(len(sample.x)))
    return Assessment(
        name,
        legend,
        results,
        sample,
        tests,
        left_out,
        points.notes + notes,
        warnings,
        census.thumbnail,
        census.grid,
        None,
    )


def _names(maps: Sequence[RasterReference]) -> list[str]:
    names = [layer.raster.name for layer in maps]
    return [f"{name} ({index + 1})" if names.count(name) > 1 else name for index, name in enumerate(names)]


def _post_stratified(mapped: np.ndarray, sizes: np.ndarray, fewest: int) -> Design | None:
    present = sizes > 0
    if (np.bincount(mapped, minlength=len(sizes))[present] < fewest).any():
        return None
    return Design((np.cumsum(present) - 1)[mapped], sizes[present] / sizes.sum())


def _map_result(
    name: str,
    sample: Sample,
    index: int,
    design: Design | None,
    how: str,
    sizes: np.ndarray,
    census: Census,
    pixels: PixelResult | None,
) -> MapResult:
    mapped, actual, count = sample.classes[:, index], sample.classes[:, -1], len(sizes)
    hectares = sizes if census.square_metres else np.full(count, np.nan)
    weighted = estimate(design, mapped, actual, count) if design else None
    return MapResult(name, hectares, pixels, cross_table(mapped, actual, (count, count)), weighted, how)


def _class_giou(
    counts: np.ndarray, classes: Sequence[int], mapped: dict[int, np.ndarray], actual: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's GIoU, and the best that any map could score."""
    giou, ceiling = np.full((2, len(classes)), np.nan)
    for index, value in enumerate(classes):
        shared, true_size = counts[index, index], counts[:, index].sum()
        if value in actual:
            ceiling[index] = true_size / hull_area(actual[value])
            if value in mapped:
                union = counts[index].sum() + true_size - shared
                giou[index] = generalised(shared, union, hull_area(mapped[value], actual[value]))
    return giou, ceiling


def _tests(sample: Sample, design: Design) -> dict[tuple[int, int], PairedTest]:
    right = sample.classes[:, :-1] == sample.classes[:, -1:]
    return {(a, b): paired_test(design, right[:, a], right[:, b]) for a, b in combinations(range(right.shape[1]), 2)}
