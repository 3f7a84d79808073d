"""The report of `assess` and `comparemaps`. It shows the same figures as their table of metrics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from ..accuracy.assessment import classes_in_window
from ..accuracy.notes import LEARNT_FROM, learnt_sentence, reason_text
from ..accuracy.results import PIXELS, POINTS, WEIGHTED, Assessment, Figure, MapResult
from ..geo.grid import Window
from ..labels.classmap import LEFT_OUT, listed
from ..labels.matching import codes_by_class
from ..language import tr
from ..legend import complete
from ..rasters.raster import Raster
from .accuracy_summary import summary_sentences
from .charts import grouped_bars, heat_map
from .maps import Layer, map_figures
from .page import (
    PERCENT_SIGN,
    Html,
    bullets,
    cards,
    figure,
    join,
    number,
    percent,
    summary,
    swatch,
    table,
    tag,
    translated,
    whole_number,
    write_page,
)
from .provenance import how_made

_WHOLE_MAP_MEASURES = (
    "overall_accuracy",
    "kappa",
    "mean_f1",
    "mean_iou",
    "mean_giou",
    "mean_giou_ceiling",
    "quantity_disagreement",
    "allocation_disagreement",
)
_CLASS_MEASURES = ("users_accuracy", "producers_accuracy", "f1", "iou")
# An interval gets up to this many more decimals than its figure, so that its two ends differ.
_MOST_EXTRA_DIGITS = 4


def write_accuracy_report(assessment: Assessment, path: Path, image: Raster | None = None) -> None:
    """Writes the report on one map, or the comparison of several. The maps are shown over `image`, if there is one."""
    report = _Report(assessment)
    maps = assessment.maps
    is_comparison = len(maps) > 1
    if is_comparison:
        title = tr("Comparison of {count} maps", count=len(maps))
    else:
        title = tr("Accuracy of {name}", name=maps[0].name)
    opening = [
        summary(summary_sentences(assessment)),
        tag("p", tr("Reference: {name}.", name=assessment.reference), class_="lead"),
        *(tag("p", warning, class_="warning") for warning in assessment.warnings),
        _whole_areas(assessment),
    ]
    shown_maps = join([_map_pictures(assessment, image), how_made(assessment.rasters)])
    if not assessment.legend:
        write_page(path, title, *opening, shown_maps, _pairing(assessment), _left_out(assessment))
        return
    if is_comparison:
        scores = report.comparison()
        details = join(report.compared_map_details(result) for result in maps)
    else:
        scores = report.headline(maps[0])
        details = report.only_map_details(maps[0])
    write_page(
        path,
        title,
        *opening,
        tag("h2", tr("Scores")),
        tag("p", _basis_sentence(maps[0]), *_learnt(assessment), class_="lead"),
        scores,
        shown_maps,
        _pairing(assessment),
        details,
        report.explanation(),
        _left_out(assessment),
        _method(assessment),
    )


def _measure_names() -> dict[str, str]:
    """What the report calls each measure. It is a function because the language can change."""
    return {
        "overall_accuracy": tr("Overall accuracy"),
        "kappa": tr("Kappa"),
        "mean_f1": tr("Mean F1"),
        "mean_iou": tr("Mean IoU"),
        "mean_giou": tr("Mean GIoU"),
        "quantity_disagreement": tr("Quantity disagreement"),
        "allocation_disagreement": tr("Allocation disagreement"),
        "users_accuracy": tr("User's accuracy"),
        "producers_accuracy": tr("Producer's accuracy"),
        "f1": "F1",
        "iou": "IoU",
        "giou": "GIoU",
        "giou_ceiling": tr("Best possible GIoU"),
        "mean_giou_ceiling": tr("Best possible mean GIoU"),
        "map_ha": tr("Map, scored ground (ha)"),
        "reference_ha": tr("Reference, scored ground (ha)"),
        "reference_share": tr("Share of the area"),
    }


class _Report:
    """The sections that show an assessment's figures."""

    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment
        self._maps = assessment.maps
        self._legend = translated(assessment.legend)
        self._names = _measure_names()
        self._figures = {(row.map, row.basis, row.measure, row.class_value): row for row in assessment.figures()}
        # The measures of the summaries. GIoU needs a reference on every pixel.
        self._main_measures = ["overall_accuracy", "kappa", "mean_iou"]
        self._main_class_measures = ["users_accuracy", "producers_accuracy", "iou"]
        if self._maps[0].pixels:
            self._main_measures.append("mean_giou")
            self._main_class_measures += ["giou", "giou_ceiling"]

    def _figure(self, result: MapResult, measure: str, class_value: int | None = None, basis: str = "") -> Figure:
        """Looks up a figure, on the map's best basis unless another is named. One that does not exist is NaN."""
        found = self._figures.get((result.name, basis or result.best_basis, measure, class_value))
        return found or Figure(map="", basis="", measure=measure, class_value=None, class_name=None, value=math.nan)

    def _cell(self, result: MapResult, measure: str, class_value: int | None = None, basis: str = "") -> Html:
        """A figure for a table, with its interval if it has one."""
        found = self._figure(result, measure, class_value, basis)
        text = _written(measure, found.value)
        if math.isnan(found.low):
            return join([text])
        for extra_digits in range(_MOST_EXTRA_DIGITS + 1):
            low, high = (_written(measure, end, extra_digits) for end in (found.low, found.high))
            if low != high:
                break
        return _with_interval(text, low.removesuffix(PERCENT_SIGN), high.removesuffix(PERCENT_SIGN))

    def _headings(self, measures: Sequence[str]) -> list[str]:
        return [self._names[measure] for measure in measures]

    def _values_by_class(self, result: MapResult, measure: str) -> list[float]:
        return [self._figure(result, measure, class_value).value for class_value in self._legend]

    def _bars_by_class(self, series: dict[str, list[float]], description: str, caption: str) -> Html:
        class_names = [entry.name for entry in self._legend.values()]
        return figure(grouped_bars(class_names, series, description), caption)

    def headline(self, result: MapResult) -> Html:
        """The main figures of the only map."""
        values = [
            (self._names[measure], _written(measure, self._figure(result, measure).value))
            for measure in self._main_measures
        ]
        agreeing = self._figure(result, "overall_accuracy", basis=POINTS)
        return cards([*values, (tr("Points that agree"), percent(agreeing.value))])

    def comparison(self) -> Html:
        """Several maps side by side."""
        series = {result.name: self._values_by_class(result, "iou") for result in self._maps}
        return join(
            [
                self._compared_summary(),
                self._compared_areas(),
                self._compared_accuracy(),
                self._bars_by_class(series, "IoU", tr("IoU by class and method.")),
                _paired_tests(self._assessment),
            ]
        )

    def _compared_summary(self) -> Html:
        rows = []
        for result in self._maps:
            cells = [self._cell(result, measure) for measure in self._main_measures]
            rows.append([result.name, *cells, self._cell(result, "overall_accuracy", basis=POINTS)])
        headings = [tr("Map"), *self._headings(self._main_measures), tr("Points that agree")]
        return table(headings, rows, tr("All maps are scored on the same pixels and the same points."))

    def _compared_areas(self) -> Html:
        rows = []
        for entry in self._legend.values():
            on_maps = [self._cell(result, "map_ha", entry.value) for result in self._maps]
            rows.append([swatch(entry), self._cell(self._maps[0], "reference_ha", entry.value), *on_maps])
        headings = [tr("Class"), tr("Reference"), *(result.name for result in self._maps)]
        return table(headings, rows, tr("Area by class and method on the scored ground only, in hectares."))

    def _compared_accuracy(self) -> Html:
        rows = []
        for entry in self._legend.values():
            for result in self._maps:
                # A class is named in the first of its rows only.
                heading = swatch(entry) if result is self._maps[0] else ""
                cells = [self._cell(result, measure, entry.value) for measure in self._main_class_measures]
                rows.append([heading, result.name, *cells])
        headings = [tr("Class"), tr("Map"), *self._headings(self._main_class_measures)]
        return table(headings, rows, tr("Accuracy by class and method."))

    def only_map_details(self, result: MapResult) -> Html:
        """All the figures of a map that has the report to itself."""
        series = {self._names[measure]: self._values_by_class(result, measure) for measure in self._main_class_measures}
        return join(
            [
                tag("h2", tr("By class")),
                *self._class_tables(result),
                self._bars_by_class(series, tr("By class"), tr("Accuracy beside IoU and GIoU, by class.")),
                tag("h2", tr("Error matrices")),
                *self._error_matrices(result),
                self._whole_map_table(result),
            ]
        )

    def compared_map_details(self, result: MapResult) -> Html:
        """All the figures of one map among several, under its name."""
        tables = [*self._class_tables(result), *self._error_matrices(result), self._whole_map_table(result)]
        return join([tag("h2", result.name), *tables])

    def _class_tables(self, result: MapResult) -> list[Html]:
        """The measures of each class: over all pixels if the reference allows, and then from the points."""
        tables = []
        if result.pixels:
            caption = tr("Over all pixels. This is a census, so there are no intervals.")
            measures = ["map_ha", "reference_ha", *_CLASS_MEASURES, "giou", "giou_ceiling"]
            tables.append(self._class_table(result, PIXELS, measures, caption))
        if result.weighted:
            caption = tr("Estimated from the points and weighted by area, with 95 % intervals below each figure.")
            measures = ["reference_ha" if _has_areas(result) else "reference_share", *_CLASS_MEASURES]
            if not result.pixels:
                measures.insert(0, "map_ha")
            tables.append(self._class_table(result, WEIGHTED, measures, f"{caption} {_design_sentence(result)}"))
        else:
            caption = tr("Counted over the points, not weighted by area.")
            tables.append(self._class_table(result, POINTS, ["map_ha", *_CLASS_MEASURES], caption))
        return tables

    def _class_table(self, result: MapResult, basis: str, measures: list[str], caption: str) -> Html:
        rows = []
        for entry in self._legend.values():
            cells = [self._cell(result, measure, entry.value, basis) for measure in measures]
            rows.append([swatch(entry), *cells])
        return table([tr("Class"), *self._headings(measures)], rows, caption)

    def _error_matrices(self, result: MapResult) -> list[Html]:
        captions = {
            PIXELS: tr("Error matrix over all pixels, in pixel counts."),
            POINTS: tr("Error matrix over the points, in counts."),
            WEIGHTED: tr("Error matrix estimated from the points, in shares of the area."),
        }
        return [
            heat_map(matrix, self._legend, captions[basis], percent if basis == WEIGHTED else whole_number)
            for basis, matrix in result.matrices().items()
        ]

    def _whole_map_table(self, result: MapResult) -> Html:
        basis_names = {
            PIXELS: tr("All pixels"),
            POINTS: tr("Points, counted"),
            WEIGHTED: tr("Points, weighted by area"),
        }
        bases = list(result.matrices())
        rows = []
        for measure in _WHOLE_MAP_MEASURES:
            cells = [self._cell(result, measure, basis=basis) for basis in bases]
            rows.append([self._names[measure], *cells])
        headings = ["", *(basis_names[basis] for basis in bases)]
        return table(headings, rows, tr("All classes together, by each way of counting."))

    def explanation(self) -> Html:
        """Why the measures differ, with the first map as the example."""
        result = self._maps[0]
        sentences = [
            tr(
                "{name} has an overall accuracy of {overall} and a mean IoU of {mean}. Overall accuracy follows the "
                "largest classes, while mean IoU gives every class the same weight.",
                name=result.name,
                overall=percent(self._figure(result, "overall_accuracy").value),
                mean=percent(self._figure(result, "mean_iou").value),
            ),
            tr(
                "User's accuracy is how much of a mapped class is right, and producer's accuracy is how much of a "
                "true class was found. IoU charges both kinds of error at once, so it is never above either. That "
                "gap comes from the measure, not from sampling by points."
            ),
        ]
        if result.pixels:
            sentences.append(
                tr(
                    "GIoU also subtracts the empty share of the convex hull round a class. For a scattered class it "
                    "mostly measures the scatter, so read it against the best possible GIoU, and rank maps by IoU."
                )
            )
        return join([tag("h2", tr("Why the measures differ")), *(tag("p", sentence) for sentence in sentences)])


def _map_pictures(assessment: Assessment, image: Raster | None) -> Html:
    """Pictures of the maps, and of the reference unless it is points."""
    names = [result.name for result in assessment.maps]
    if assessment.maps[0].pixels and assessment.legend:
        names.append(tr("Reference, where it is scored"))

    def close_up(window: Window) -> list[Layer]:
        classes = classes_in_window(assessment, window)
        return [(result.name, classes[..., index]) for index, result in enumerate(assessment.maps)]

    layers = [(name, assessment.thumbnail[..., index]) for index, name in enumerate(names)]
    pictures = map_figures(assessment.grid, layers, translated(assessment.whole_legend), image, close_up=close_up)
    return join([tag("h2", tr("Maps")), pictures])


def _paired_tests(assessment: Assessment) -> Html:
    rows = []
    for (first, second), test in assessment.tests.items():
        low, high = (number(100 * end, digits=1) for end in test.difference.interval(lowest=-1))
        difference = _with_interval(number(100 * test.difference.value, digits=1), low, high)
        p_value = "< 0.001" if test.p_value < 0.001 else number(test.p_value)
        names = assessment.maps[first].name, assessment.maps[second].name
        rows.append([*names, difference, test.only_first, test.only_second, p_value])
    if all(test.is_mcnemar for test in assessment.tests.values()):
        method = tr("McNemar's exact test.")
    else:
        method = tr("A z-test of the area-weighted difference, as the sample is stratified.")
    caption = tr(
        "Paired tests on the points. A p-value under 0.05 means that the difference is unlikely to be "
        "chance; none is corrected for testing many pairs."
    )
    headings = [
        tr("First map"),
        tr("Second map"),
        tr("Difference (% points)"),
        tr("Only first right"),
        tr("Only second right"),
        "p",
    ]
    return table(headings, rows, f"{caption} {method}")


def _whole_areas(assessment: Assessment) -> Html:
    """The area of each class on all of each map."""
    maps = assessment.maps
    if any(math.isnan(hectares) for hectares in maps[0].mapped_hectares.values()):
        return Html()
    legend = translated(assessment.whole_legend)
    rows: list[list[object]] = [
        [swatch(legend[value]), *(_written("mapped_ha", result.mapped_hectares[value]) for result in maps)]
        for value in maps[0].mapped_hectares
    ]
    rows.append([tr("Total"), *(_written("mapped_ha", sum(result.mapped_hectares.values())) for result in maps)])
    return table([tr("Class"), *(result.name for result in maps)], rows, tr("Area on the whole map, in hectares."))


def _pairing(assessment: Assessment) -> Html:
    """Which codes of each layer make up each class."""
    pairing = assessment.pairing
    by_layer = list(map(codes_by_class, pairing.codes, pairing.class_maps))
    legend = translated(complete(set().union(*by_layer) - {LEFT_OUT}, assessment.whole_legend, pairing.legend))
    headings: dict[int, object] = {value: swatch(entry) for value, entry in legend.items()}
    if any(LEFT_OUT in layer for layer in by_layer):
        headings[LEFT_OUT] = tr("Left out")
    rows = [[heading, *(layer.get(value, "\N{EN DASH}") for layer in by_layer)] for value, heading in headings.items()]
    if any(codes.hidden for codes in pairing.codes):
        hidden = [listed(codes.hidden) if codes.hidden else "\N{EN DASH}" for codes in pairing.codes]
        rows.append([tr("Hidden by the layer's style"), *hidden])
    names = [tr("Class"), *(result.name for result in assessment.maps), tr("Reference")]
    return join([tag("h2", tr("How the classes were paired")), table(names, rows, " ".join(pairing.notes), "words")])


def _learnt(assessment: Assessment) -> list[str]:
    """The sentence about the ground that a model learnt from, unless there is none or a warning has said it."""
    learnt = assessment.left_out[LEARNT_FROM]
    first = assessment.maps[0]
    scored = (first.pixels.counts if first.pixels else first.point_counts).sum()
    return [" ", learnt_sentence(learnt, scored)] if 0 < learnt <= scored else []


def _left_out(assessment: Assessment) -> Html:
    heading = tag("h2", tr("What was left out"))
    if not assessment.left_out:
        return join([heading, tag("p", tr("Nothing was left out."))])
    unit = tr("Pixels") if assessment.maps[0].pixels else tr("Points")
    rows = [[reason_text(reason), f"{count:,}"] for reason, count in assessment.left_out.items()]
    return join([heading, table([tr("Reason"), unit], rows)])


def _method(assessment: Assessment) -> Html:
    notes = [
        *(note for note in assessment.notes if note not in assessment.pairing.notes),
        tr("Means cover the classes that occur on the map or in the reference; a dash is 0/0."),
        tr(
            "An interval is 1.96 standard errors to each side. Where fewer than five points differ from the rest, it "
            "is widened to Wilson's score limits, added up over the strata as in Zou, Huang and Zhang 2009."
        ),
    ]
    seed = assessment.seed
    if seed is not None:
        notes.append(tr("The points are a simple random sample of the scored pixels, with the seed {seed}.", seed=seed))
    if not _has_areas(assessment.maps[0]):
        notes.append(tr("The map has no coordinate reference system, so there are no areas."))
    sources = tr(
        "Estimators follow Olofsson et al. 2014 and Stehman 2014, and disagreement Pontius and Millones 2011. "
        "IoU and GIoU are set beside the error matrix as in Choi et al. 2019."
    )
    return join([tag("h2", tr("Method")), bullets([*notes, sources])])


def _basis_sentence(result: MapResult) -> str:
    """Says how many pixels and points were scored."""
    points = int(result.point_counts.sum())
    if result.pixels:
        pixels = int(result.pixels.counts.sum())
        return tr(
            "Scored on {pixels:,} pixels, and on {points:,} random points among them.", pixels=pixels, points=points
        )
    if result.weighted:
        return tr("Scored on {points:,} labelled points, weighted by area.", points=points)
    return tr("Scored on {points:,} labelled points, as plain counts.", points=points)


def _design_sentence(result: MapResult) -> str:
    """Says how the points were weighted."""
    if result.design == "stratified":
        return tr("The points carry their stratified design, which gives the weights.")
    if result.design == "simple":
        return tr("The points are taken as a simple random sample.")
    sentence = tr("The points are post-stratified by map class.")
    if result.pixels:
        return sentence  # Landsight drew these points, so they are random.
    caution = tr("That is sound only if they were placed at random, at least within each class.")
    return f"{sentence} {caution}"


def _has_areas(result: MapResult) -> bool:
    return not math.isnan(result.hectares.sum())


def _written(measure: str, value: float, extra_digits: int = 0) -> str:
    """Writes a value in its measure's unit: hectares, a plain number for kappa, or else a percentage."""
    if measure.endswith("_ha"):
        is_small = 0 < value < 0.1  # Four decimals of a hectare are whole square metres.
        return number(value, digits=(4 if is_small else 2) + extra_digits)
    return number(value, digits=3 + extra_digits) if measure == "kappa" else percent(value, digits=1 + extra_digits)


def _with_interval(value: str, low: str, high: str) -> Html:
    return join([value, tag("small", f"{low} \N{EN DASH} {high}")])
