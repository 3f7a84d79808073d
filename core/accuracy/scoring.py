"""Turns a census into an assessment, against a reference on every pixel or against labelled points."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ..arithmetic import cross_table
from ..errors import LandsightError
from ..labels.classmap import LOWEST_CLASS, NO_DATA, ClassMap
from ..labels.matching import Codes, for_scoring, require_shared_class
from ..labels.raster_reference import RasterReference
from ..labels.reference import Reference
from ..labels.window_labels import too_many_values
from ..language import tr
from ..legend import MAX_CLASSES, VEGETATION, Legend, complete
from .census import Census
from .estimates import Design, PairedTest, estimate, paired_test, simple_design
from .giou import generalised_iou, hull_area
from .labelled_points import LabelledPoints
from .notes import code_notes, code_warnings, conflict_warnings, left_out_by_reason, nothing_to_score, unsampled_warning
from .results import Assessment, MapResult, PixelResult, Sample
from .sampling import FEWEST_FOR_VARIANCE
from .tally import WHOLE_MAP, Pair

_SQUARE_METRES_PER_HECTARE = 1e4


def joined_codes(codes: Sequence[Codes]) -> Codes:
    """Joins the codes of several maps into one set. Where their legends differ, the earlier map's entry stands."""
    values = frozenset().union(*(each.values for each in codes))
    legend: Legend = {}
    for each in reversed(codes):
        legend.update(each.legend)
    # Only legends that Landsight wrote are complete.
    our_legends = [each.legend for each in codes if each.is_ours]
    if our_legends:
        classes = {value for value in values if isinstance(value, int)}
        legend = complete(classes.union(*our_legends), legend)
    return Codes(values, legend, codes[0].egis_level, bool(our_legends))


def map_codes(maps: Sequence[RasterReference], census: Census) -> Codes:
    """The codes that the census found on any of the maps."""
    return joined_codes([layer.with_values(found) for layer, found in zip(maps, census.codes, strict=False)])


def score_pixels(
    maps: Sequence[RasterReference],
    reference: Reference,
    census: Census,
    *,
    name: str,
    class_map: ClassMap,
    codes: Codes,
    part: str,
    seed: int,
) -> Assessment:
    """Scores maps against a raster or polygons. `name` and `codes` are the reference's."""
    grid = census.grid
    left_out = left_out_by_reason(census.pixels[0])
    # The census skips the windows in which the first map has no data.
    skipped = grid.height * grid.width - census.pixels[0].total()
    if skipped:
        left_out += left_out_by_reason(Counter({(NO_DATA, NO_DATA): skipped}))
    found = _scored_classes(census)
    if not found:
        raise nothing_to_score(left_out, "pixel")
    legend = _legend(found, map_codes(maps, census), class_map)
    classes = list(legend)

    drawn = census.samples[WHOLE_MAP].rows
    x, y = grid.to_world(drawn[:, 1] + 0.5, drawn[:, 0] + 0.5)
    sample = Sample(x=x, y=y, classes=np.searchsorted(classes, drawn[:, 2:]))

    notes = [*reference.notes, *code_notes(class_map, codes, part)]
    # A raster has an offset only if its pixels line up with the first map's.
    if any(isinstance(layer, RasterReference) and layer.offset is None for layer in (*maps, reference)):
        notes.append(tr("Layers on other grids were brought to the first map's by nearest neighbour."))

    results = []
    for index, map_name in enumerate(_map_names(maps)):
        pixels = _pixel_result(census, index, classes)
        sizes = (pixels.counts if pixels.hectares is None else pixels.hectares).sum(1)
        design = _post_stratified(sample.classes[:, index], sizes, fewest=FEWEST_FOR_VARIANCE)
        design_name = "post-stratified"
        if design is None:
            # The points are a simple random sample, so that estimator stands in where a class got too few of them.
            design, design_name = simple_design(len(drawn)), "simple"
        hectares = _known_hectares(census, sizes)
        results.append(_map_result(map_name, sample, index, hectares, design, design_name, pixels=pixels))

    return Assessment(
        reference=name,
        legend=legend,
        maps=results,
        sample=sample,
        tests=_paired_tests(sample, simple_design(len(drawn))),
        left_out=left_out,
        notes=notes,
        warnings=code_warnings(class_map, codes) + conflict_warnings(census.pixels[0]),
        thumbnail=census.thumbnail,
        grid=grid,
        seed=seed,
    )


def _scored_classes(census: Census) -> set[int]:
    """The classes of either side, on the pixels that have a class both on the maps and in the reference."""
    classes: set[int] = set()
    for counts in census.pixels:
        for pair in counts:
            if min(pair) >= LOWEST_CLASS:
                classes.update(pair)
    return classes


def _pixel_result(census: Census, map_index: int, classes: Sequence[int]) -> PixelResult:
    """One map's error matrices over all pixels, with each class's GIoU and the best that any map could score."""
    counts = _error_matrix(census.pixels[map_index], classes)
    hectares = None
    if census.square_metres:
        hectares = _error_matrix(census.square_metres[map_index], classes) / _SQUARE_METRES_PER_HECTARE

    map_extents, reference_extents = census.extents[map_index], census.extents[-1]
    giou = np.full(len(classes), np.nan)
    ceiling = np.full(len(classes), np.nan)
    for index, value in enumerate(classes):
        if value not in reference_extents:
            continue
        in_reference = counts[:, index].sum()
        ceiling[index] = in_reference / hull_area(reference_extents[value])
        if value in map_extents:
            shared = counts[index, index]
            union = counts[index].sum() + in_reference - shared
            giou[index] = generalised_iou(shared, union, hull_area(map_extents[value], reference_extents[value]))
    return PixelResult(counts=counts, hectares=hectares, giou=giou, ceiling=ceiling)


def _error_matrix(counts: Counter[Pair], classes: Sequence[int]) -> np.ndarray:
    return np.array([[counts[row, column] for column in classes] for row in classes])


def score_points(
    maps: Sequence[RasterReference],
    points: LabelledPoints,
    census: Census,
    *,
    name: str,
    table: ClassMap | None,
    part: str,
) -> Assessment:
    """Scores maps against labelled points. `name` is their layer's, and `table` is the user's class map."""
    mapped = map_codes(maps, census)
    class_map = for_scoring(points.codes, table, mapped)
    require_shared_class(points.codes, class_map, mapped)

    actual = np.array([class_map.class_of(label) for label in points.labels])
    lowest_mapped = census.looked_up.min(1)  # It is below LOWEST_CLASS where any map has no data.
    on_maps = points.on_grid & (lowest_mapped >= LOWEST_CLASS)
    used = on_maps & (actual >= LOWEST_CLASS)
    left_out = _points_left_out(points.on_grid, lowest_mapped, actual)
    if not used.any():
        raise nothing_to_score(left_out, "point")

    legend = _legend(_mapped_classes(census) | set(actual[used].tolist()), mapped, class_map)
    classes = list(legend)
    point_classes = np.column_stack([census.looked_up, actual])[used]
    sample = Sample(x=points.x[used], y=points.y[used], classes=np.searchsorted(classes, point_classes))
    carried = _carried_design(name, points, used, on_maps)

    results = []
    warnings = code_warnings(class_map, points.codes)
    for index, map_name in enumerate(_map_names(maps)):
        sizes = _class_sizes(census, index, classes)
        design, design_name = _point_design(carried, sample.classes[:, index], sizes)
        if design is None:
            unsampled = np.setdiff1d(np.flatnonzero(sizes), sample.classes[:, index])
            warnings.append(unsampled_warning(map_name, [classes[position] for position in unsampled]))
        results.append(_map_result(map_name, sample, index, _known_hectares(census, sizes), design, design_name))

    return Assessment(
        reference=name,
        legend=legend,
        maps=results,
        sample=sample,
        tests=_paired_tests(sample, carried or simple_design(len(sample.x))),
        left_out=left_out,
        notes=points.notes + code_notes(class_map, points.codes, part),
        warnings=warnings,
        thumbnail=census.thumbnail,
        grid=census.grid,
        seed=None,
    )


def _points_left_out(on_grid: np.ndarray, mapped: np.ndarray, actual: np.ndarray) -> Counter[str]:
    pairs = Counter(zip(mapped[on_grid].tolist(), actual[on_grid].tolist(), strict=True))
    # Adding counters drops a count of zero.
    return left_out_by_reason(pairs) + Counter({tr("Outside the map"): int((~on_grid).sum())})


def _mapped_classes(census: Census) -> set[int]:
    """The classes that occur on any of the maps."""
    classes: set[int] = set()
    for counts in census.pixels:
        classes.update(value for value, _ in counts if value >= LOWEST_CLASS)
    return classes


def _class_sizes(census: Census, map_index: int, classes: Sequence[int]) -> np.ndarray:
    """The size of each class on one map: in hectares, or in pixels if there is no CRS."""
    by_class: Counter[int] = Counter()
    for (value, _), size in census.sizes[map_index].items():
        by_class[value] += size
    unit = _SQUARE_METRES_PER_HECTARE if census.square_metres else 1
    return np.array([by_class[value] for value in classes]) / unit


def _carried_design(name: str, points: LabelledPoints, used: np.ndarray, on_maps: np.ndarray) -> Design | None:
    """The design that the points were drawn by, if their layer carries it."""
    if points.strata is None:
        return None
    outside = np.bincount(points.strata[~on_maps], minlength=len(points.shares))
    design = Design(strata=points.strata[used], shares=points.shares, outside=outside)
    if not design.sizes.all():
        raise LandsightError(
            f"A stratum of {name}, with {points.shares[design.sizes == 0].sum():.1%} of the area, has no labelled "
            "point, so nothing can be said of that area. Label some points of every stratum."
        )
    return design


def _point_design(carried: Design | None, mapped: np.ndarray, sizes: np.ndarray) -> tuple[Design | None, str]:
    """The design that weights the user's points on one map, and its name."""
    if carried:
        return carried, "stratified" if len(carried.shares) > 1 else "simple"
    design = _post_stratified(mapped, sizes, fewest=1)
    return design, "post-stratified" if design else "none"


def _post_stratified(mapped: np.ndarray, sizes: np.ndarray, fewest: int) -> Design | None:
    """Takes a map's classes as the strata, given each point's class index and each class's size.

    The result is None if a class that is on the map has fewer than `fewest` points.
    """
    present = sizes > 0
    points_by_class = np.bincount(mapped, minlength=len(sizes))
    if (points_by_class[present] < fewest).any():
        return None
    stratum_of_class = np.cumsum(present) - 1
    return Design(strata=stratum_of_class[mapped], shares=sizes[present] / sizes.sum())


def _legend(classes: set[int], mapped: Codes, class_map: ClassMap) -> Legend:
    """Names and colours the classes, from the maps' legend and the class map's."""
    if len(classes) > 2 * MAX_CLASSES:  # The maps and the reference may each have the most.
        raise too_many_values("The reference", MAX_CLASSES)
    # A level-1 sheet's palette has no names, and a table's names are the user's latest word.
    if class_map.legend is VEGETATION:
        return complete(classes, mapped.legend, class_map.legend)
    return complete(classes, class_map.legend, mapped.legend)


def _map_names(maps: Sequence[RasterReference]) -> list[str]:
    """The maps' names. Maps that share a name are told apart by their number."""
    names = [layer.raster.name for layer in maps]
    return [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]


def _known_hectares(census: Census, sizes: np.ndarray) -> np.ndarray:
    """The classes' sizes if they are hectares, and NaN if they are only pixels."""
    return sizes if census.square_metres else np.full(len(sizes), np.nan)


def _map_result(
    name: str,
    sample: Sample,
    map_index: int,
    hectares: np.ndarray,
    design: Design | None,
    design_name: str,
    pixels: PixelResult | None = None,
) -> MapResult:
    """Counts and weights the sample for one map."""
    mapped, actual = sample.classes[:, map_index], sample.classes[:, -1]
    class_count = len(hectares)
    return MapResult(
        name=name,
        hectares=hectares,
        pixels=pixels,
        point_counts=cross_table(mapped, actual, (class_count, class_count)),
        weighted=estimate(design, mapped, actual, class_count) if design else None,
        design=design_name,
    )


def _paired_tests(sample: Sample, design: Design) -> dict[tuple[int, int], PairedTest]:
    """Tests every pair of maps against each other."""
    is_right = sample.classes[:, :-1] == sample.classes[:, -1:]  # (points, maps)
    pairs = combinations(range(is_right.shape[1]), 2)
    return {(first, second): paired_test(design, is_right[:, first], is_right[:, second]) for first, second in pairs}
