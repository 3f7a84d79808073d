"""Turns a census into an assessment, against a reference on every pixel or against labelled points."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..arithmetic import cross_table
from ..errors import LandsightError
from ..labels.classmap import LOWEST_CLASS, NO_DATA
from ..labels.pairing import Pairing
from ..labels.raster_reference import RasterReference
from ..labels.reference import Reference
from ..labels.window_labels import too_many_values
from ..language import tr
from ..legend import MAX_CLASSES, Legend, complete
from . import notes
from .census import Census
from .estimates import Design, PairedTest, estimate, paired_test, simple_design
from .giou import generalised_iou, hull_area
from .ground import SCORED
from .labelled_points import LabelledPoints
from .other_pairing import other_pairing_warnings
from .results import Assessment, MapResult, PixelResult, Sample
from .sampling import FEWEST_FOR_VARIANCE
from .tally import WHOLE_MAP, Pair

_SQUARE_METRES_PER_HECTARE = 1e4


@dataclass(frozen=True)
class Counted:
    """What has been read and counted, and is now to be scored."""

    maps: Sequence[RasterReference]
    pairing: Pairing
    census: Census
    whole_maps: list[dict[int, float]]  # for each map, what `mapped_hectares` gives
    part: str


def mapped_hectares(census: Census, map_index: int) -> dict[int, float]:
    """The hectares of each class on one map, whether it is scored or not. They are NaN if there is no CRS."""
    by_class: dict[int, float] = {}
    for (value, _), size in census.sizes[map_index].items():
        if value >= LOWEST_CLASS:
            hectares = size / _SQUARE_METRES_PER_HECTARE if census.square_metres else np.nan
            by_class[value] = by_class.get(value, 0) + hectares
    return by_class


def score_pixels(counted: Counted, reference: Reference, seed: int) -> Assessment:
    """Scores maps against a raster or polygons."""
    census = counted.census
    grid = census.grid
    left_out = notes.left_out_by_reason(census.pixels[0])
    # The census skips the windows in which the first map has no data.
    skipped = grid.height * grid.width - census.pixels[0].total()
    if skipped:
        left_out += notes.left_out_by_reason(Counter({(NO_DATA, NO_DATA): skipped}))
    classes = sorted(_scored_classes(census))
    if not classes and not left_out[notes.LEARNT_FROM]:
        raise notes.nothing_to_score(left_out, tr("pixel"))

    drawn = census.samples[WHOLE_MAP].rows if classes else np.empty((0, len(counted.maps) + 3), int)
    x, y = grid.to_world(drawn[:, 1] + 0.5, drawn[:, 0] + 0.5)
    sample = Sample(x=x, y=y, classes=np.searchsorted(classes, drawn[:, 2:]))

    remarks = list(reference.notes)
    # A raster has an offset only if its pixels line up with the first map's.
    if any(isinstance(layer, RasterReference) and layer.offset is None for layer in (*counted.maps, reference)):
        remarks.append(tr("Layers on other grids were brought to the first map's by nearest neighbour."))

    results = []
    for index in range(len(counted.maps)):
        pixels = _pixel_result(census, index, classes)
        sizes = (pixels.counts if pixels.hectares is None else pixels.hectares).sum(1)
        design = _post_stratified(sample.classes[:, index], sizes, fewest=FEWEST_FOR_VARIANCE)
        design_name = "post-stratified"
        if design is None and classes:
            # The points are a simple random sample, so that estimator stands in where a class got too few of them.
            design, design_name = simple_design(len(drawn)), "simple"
        results.append(_map_result(counted, index, sample, sizes, design, design_name, pixels=pixels))

    return _assessment(
        counted,
        classes,
        results,
        sample,
        test_design=simple_design(len(drawn)),
        left_out=left_out,
        remarks=remarks,
        warnings=notes.conflict_warnings(census.pixels[0]),
        seed=seed,
    )


def _assessment(
    counted: Counted,
    classes: list[int],
    results: list[MapResult],
    sample: Sample,
    *,
    test_design: Design,
    left_out: Counter[str],
    remarks: list[str],
    warnings: list[str],
    seed: int | None,
) -> Assessment:
    """Puts the maps' results together with what has to be said about them all. `classes` are those that were scored."""
    pairing = counted.pairing
    whole_legend = _legend(set(classes).union(*counted.whole_maps), pairing)
    warnings = notes.code_warnings(pairing) + warnings
    if classes:
        pairing.require_borne_out([result.matrices()[result.best_basis] for result in results], classes)
    for result, is_certain in zip(results, pairing.is_certain, strict=True):
        if classes and not is_certain:
            warnings += other_pairing_warnings(result.name, result.matrices()[result.best_basis], classes)
    remarks = remarks + notes.code_notes(pairing, counted.part)
    if learnt := left_out[notes.LEARNT_FROM]:
        scored = results[0].pixels.counts.sum() if results[0].pixels else len(sample.x)
        # Once most of the ground is gone, the scores are not those that the user expects.
        said_in = warnings if learnt > scored else remarks
        said_in.append(notes.learnt_sentence(learnt, scored))
    return Assessment(
        reference=pairing.codes[-1].layer,
        pairing=pairing,
        whole_legend=whole_legend,
        legend={value: whole_legend[value] for value in classes},
        rasters=[layer.raster for layer in counted.maps],
        maps=results,
        sample=sample,
        tests=_paired_tests(sample, test_design) if classes else {},
        left_out=left_out,
        notes=remarks,
        warnings=warnings,
        thumbnail=counted.census.thumbnail,
        grid=counted.census.grid,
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
        # A class that one side lacks is scored too, with the hull of the other side alone.
        extents = [side[value] for side in (map_extents, reference_extents) if value in side]
        shared, in_reference = counts[index, index], counts[:, index].sum()
        if extents:
            giou[index] = generalised_iou(shared, counts[index].sum() + in_reference - shared, hull_area(*extents))
        if value in reference_extents:
            ceiling[index] = in_reference / hull_area(reference_extents[value])
    return PixelResult(counts=counts, hectares=hectares, giou=giou, ceiling=ceiling)


def _error_matrix(counts: Counter[Pair], classes: Sequence[int]) -> np.ndarray:
    cells = [counts[row, column] for row in classes for column in classes]
    return np.reshape(cells, (len(classes), len(classes)))


def score_points(counted: Counted, points: LabelledPoints) -> Assessment:
    """Scores maps against labelled points."""
    census, map_count = counted.census, len(counted.maps)
    mapped = census.looked_up[:, :map_count]
    has_ground = census.looked_up.shape[1] > map_count
    ground = census.looked_up[:, -1] if has_ground else np.full(len(mapped), SCORED)
    labels = np.array([counted.pairing.class_maps[-1].class_of(label) for label in points.labels])
    actual = np.where((labels >= LOWEST_CLASS) & (ground < LOWEST_CLASS), ground, labels)
    lowest_mapped = mapped.min(1)  # It is below LOWEST_CLASS where any map has no data.
    in_scope = points.on_grid & (lowest_mapped >= LOWEST_CLASS) & (ground >= LOWEST_CLASS)
    used = in_scope & (actual >= LOWEST_CLASS)
    left_out = _points_left_out(points, lowest_mapped, actual)
    if not used.any() and not left_out[notes.LEARNT_FROM]:
        raise notes.nothing_to_score(left_out, tr("point"))

    classes = sorted(_mapped_classes(census) | set(actual[used].tolist())) if used.any() else []
    point_classes = np.column_stack([mapped, actual])[used]
    sample = Sample(x=points.x[used], y=points.y[used], classes=np.searchsorted(classes, point_classes))
    carried = _carried_design(points.codes.layer, points, used, in_scope) if classes else None

    results = []
    warnings = []
    for index in range(map_count):
        sizes = _class_sizes(census, index, classes)
        design, design_name = _point_design(carried, sample.classes[:, index], sizes)
        result = _map_result(counted, index, sample, sizes, design, design_name)
        results.append(result)
        if design is None and classes:
            unsampled = np.setdiff1d(np.flatnonzero(sizes), sample.classes[:, index])
            warnings.append(notes.unsampled_warning(result.name, [classes[position] for position in unsampled]))
        elif design and design.sizes.min() < FEWEST_FOR_VARIANCE:
            warnings.append(notes.single_point_warning(result.name))

    return _assessment(
        counted,
        classes,
        results,
        sample,
        test_design=carried or simple_design(len(sample.x)),
        left_out=left_out,
        remarks=points.notes,
        warnings=warnings,
        seed=None,
    )


def _points_left_out(points: LabelledPoints, mapped: np.ndarray, actual: np.ndarray) -> Counter[str]:
    unsure = points.on_grid & points.is_unsure
    others = points.on_grid & ~unsure
    pairs = Counter(zip(mapped[others].tolist(), actual[others].tolist(), strict=True))
    by_place = Counter({notes.UNSURE_POINT: int(unsure.sum()), notes.OFF_THE_MAP: int((~points.on_grid).sum())})
    # Adding counters drops a count of zero.
    return notes.left_out_by_reason(pairs) + by_place


def _mapped_classes(census: Census) -> set[int]:
    """The classes that occur on any of the maps, on the ground that may be scored."""
    classes: set[int] = set()
    for counts in census.pixels:
        classes.update(pair[0] for pair in counts if min(pair) >= LOWEST_CLASS)
    return classes


def _class_sizes(census: Census, map_index: int, classes: Sequence[int]) -> np.ndarray:
    """The size of each class of one map on the ground that may be scored: in hectares, or in pixels without a CRS."""
    by_class: Counter[int] = Counter()
    for (value, ground), size in census.sizes[map_index].items():
        if ground >= LOWEST_CLASS:
            by_class[value] += size
    unit = _SQUARE_METRES_PER_HECTARE if census.square_metres else 1
    return np.array([by_class[value] for value in classes]) / unit


def _carried_design(name: str, points: LabelledPoints, used: np.ndarray, in_scope: np.ndarray) -> Design | None:
    """The design that the points were drawn by, if their layer carries it."""
    if points.strata is None:
        return None
    outside = np.bincount(points.strata[~in_scope], minlength=len(points.shares))
    design = Design(strata=points.strata[used], shares=points.shares, outside=outside)
    if not design.sizes.all():
        raise LandsightError(
            tr(
                "A stratum of {name}, with {share:.1%} of the area, has no labelled point, so nothing can be said of "
                "that area. Label some points of every stratum.",
                name=name,
                share=points.shares[design.sizes == 0].sum(),
            )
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
    if not present.any() or (points_by_class[present] < fewest).any():
        return None
    stratum_of_class = np.cumsum(present) - 1
    return Design(strata=stratum_of_class[mapped], shares=sizes[present] / sizes.sum())


def _legend(classes: set[int], pairing: Pairing) -> Legend:
    """Names and colours the classes."""
    if len(classes) > 2 * MAX_CLASSES:  # The maps and the reference may each have the most.
        raise too_many_values(tr("The reference"), MAX_CLASSES)
    return complete(classes, pairing.legend)


def _map_result(
    counted: Counted,
    map_index: int,
    sample: Sample,
    sizes: np.ndarray,
    design: Design | None,
    design_name: str,
    pixels: PixelResult | None = None,
) -> MapResult:
    """Counts and weights the sample for one map. `sizes` are its classes' hectares, or pixels if there is no CRS."""
    mapped, actual = sample.classes[:, map_index], sample.classes[:, -1]
    class_count = len(sizes)
    has_areas = counted.census.square_metres is not None
    # Every map lists the same classes, so that a class that it lacks shows as 0.
    whole = counted.whole_maps[map_index]
    absent = 0.0 if has_areas else np.nan
    return MapResult(
        name=counted.maps[map_index].raster.name,
        mapped_hectares={value: whole.get(value, absent) for value in sorted(set().union(*counted.whole_maps))},
        hectares=sizes if has_areas else np.full(class_count, np.nan),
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
