"""The report of `assess` and `comparemaps`. Its figures all come from the table output's."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

from ..accuracy.results import PIXELS, POINTS, WEIGHTED, Assessment, Figure, MapResult
from ..language import tr
from .charts import grouped_bars, heat_map
from .page import Html, bullets, cards, figure, join, key, number, percent, swatch, table, tag, translated, write_page
from .pictures import class_picture


def write_accuracy_report(assessment: Assessment, path: Path) -> None:
    report, maps = _Report(assessment), assessment.maps
    title = (
        tr("Accuracy of {name}", name=maps[0].name)
        if len(maps) == 1
        else tr("Comparison of {count} maps", count=len(maps))
    )
    lead = tag(
        "p", tr("Reference: {name}.", name=assessment.reference), " ", report.basis_sentence(maps[0]), class_="lead"
    )
    warnings = [tag("p", warning, class_="warning") for warning in assessment.warnings]
    summary = report.headline(maps[0]) if len(maps) == 1 else report.comparison()
    details = [report.details(result, named=len(maps) > 1) for result in maps]
    write_page(
        path, title, lead, *warnings, summary, report.thumbnails(), *details, report.explanation(), report.method()
    )


def _measures() -> dict[str, str]:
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
        "map_ha": tr("Map (ha)"),
        "reference_ha": tr("Reference (ha)"),
        "reference_share": tr("Share of the area"),
    }


class _Report:
    def __init__(self, assessment: Assessment) -> None:
        self._all, self._legend, self._names = assessment, translated(assessment.legend), _measures()
        self._figures = {(f.map, f.basis, f.measure, f.class_value): f for f in assessment.figures()}
        self._bases = {
            PIXELS: tr("All pixels"),
            POINTS: tr("Points, counted"),
            WEIGHTED: tr("Points, weighted by area"),
        }

    def _figure(self, result: MapResult, measure: str, value: int | None = None, basis: str = "") -> Figure:
        found = self._figures.get((result.name, basis or result.best_basis, measure, value))
        return found or Figure("", "", measure, None, None, math.nan)

    def _cell(self, result: MapResult, measure: str, value: int | None = None, basis: str = "") -> Html:
        found = self._figure(result, measure, value, basis)
        show: Callable[[float], str] = (
            _hectares if measure.endswith("_ha") else number if measure == "kappa" else percent
        )
        if not found.standard_error > 0:
            return join([show(found.value)])
        ends = " \N{EN DASH} ".join(show(end).removesuffix("\N{NO-BREAK SPACE}%") for end in (found.low, found.high))
        return join([show(found.value), tag("small", ends)])

    def basis_sentence(self, result: MapResult) -> str:
        points = int(result.point_counts.sum())
        if result.pixels:
            count = int(result.pixels.counts.sum())
            return tr(
                "Scored on {pixels:,} pixels, and on {points:,} random points among them.", pixels=count, points=points
            )
        if result.weighted:
            return tr("Scored on {points:,} labelled points, weighted by area.", points=points)
        return tr("Scored on {points:,} labelled points, as plain counts.", points=points)

    def headline(self, result: MapResult) -> Html:
        measures = ["overall_accuracy", "kappa", "mean_iou"] + ["mean_giou"] * bool(result.pixels)
        values = [
            (self._names[m], (number if m == "kappa" else percent)(self._figure(result, m).value)) for m in measures
        ]
        return cards(
            [*values, (tr("Points that agree"), percent(self._figure(result, "overall_accuracy", basis=POINTS).value))]
        )

    def comparison(self) -> Html:
        maps, entries = self._all.maps, list(self._legend.values())
        names, whole = [result.name for result in maps], ["overall_accuracy", "kappa", "mean_iou"]
        whole += ["mean_giou"] * bool(maps[0].pixels)
        summary = table(
            [tr("Map"), *(self._names[measure] for measure in whole), tr("Points that agree")],
            [
                [r.name, *(self._cell(r, m) for m in whole), self._cell(r, "overall_accuracy", basis=POINTS)]
                for r in maps
            ],
            tr("All maps are scored on the same pixels and the same points."),
        )
        areas = table(
            [tr("Class"), tr("Reference"), *names],
            [
                [
                    swatch(e),
                    self._cell(maps[0], "reference_ha", e.value),
                    *(self._cell(r, "map_ha", e.value) for r in maps),
                ]
                for e in entries
            ],
            tr("Area by class and method, in hectares."),
        )
        measures = ["users_accuracy", "producers_accuracy", "iou"] + ["giou"] * bool(maps[0].pixels)
        accuracy = table(
            [tr("Class"), tr("Map"), *(self._names[measure] for measure in measures)],
            [
                [swatch(e) if r is maps[0] else "", r.name, *(self._cell(r, m, e.value) for m in measures)]
                for e in entries
                for r in maps
            ],
            tr("Accuracy by class and method."),
        )
        series = {r.name: [self._figure(r, "iou", e.value).value for e in entries] for r in maps}
        bars = figure(grouped_bars([e.name for e in entries], series, "IoU"), tr("IoU by class and method."))
        return join([summary, areas, accuracy, bars, self._tests()])

    def _tests(self) -> Html:
        rows, maps = [], self._all.maps
        for (first, second), test in self._all.tests.items():
            ends = " \N{EN DASH} ".join(number(100 * end, 1) for end in test.difference.interval(-1))
            difference = join([number(100 * test.difference.value, 1), tag("small", ends)])
            p_value = "< 0.001" if test.p_value < 0.001 else number(test.p_value)
            rows.append([maps[first].name, maps[second].name, difference, test.only_first, test.only_second, p_value])
        mcnemar = all(test.is_mcnemar for test in self._all.tests.values())
        method = (
            tr("McNemar's exact test.")
            if mcnemar
            else tr("A z-test of the area-weighted difference, as the sample is stratified.")
        )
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

    def thumbnails(self) -> Html:
        names = [result.name for result in self._all.maps] + [tr("Reference")] * bool(self._all.maps[0].pixels)
        layers = (
            self._all.thumbnail[::-1] if self._all.grid.transform[5] > 0 and self._all.grid.crs else self._all.thumbnail
        )
        pictures = [
            figure(class_picture(layers[..., index], self._legend, name), name) for index, name in enumerate(names)
        ]
        return join([tag("div", *pictures, class_="pictures"), key(self._legend)])

    def details(self, result: MapResult, named: bool) -> Html:
        parts = [tag("h2", result.name if named else tr("By class"))]
        measures = ["users_accuracy", "producers_accuracy", "f1", "iou"]
        if result.pixels:
            caption = tr("Over all pixels. This is a census, so there are no intervals.")
            parts.append(
                self._by_class(result, PIXELS, ["map_ha", "reference_ha", *measures, "giou", "giou_ceiling"], caption)
            )
        if result.weighted:
            caption = tr("Estimated from the points and weighted by area, with 95 % intervals below each figure.")
            area = "reference_share" if math.isnan(result.hectares.sum()) else "reference_ha"
            parts.append(
                self._by_class(
                    result,
                    WEIGHTED,
                    ["map_ha"] * (not result.pixels) + [area, *measures],
                    f"{caption} {_design_sentence(result)}",
                )
            )
        else:
            parts.append(
                self._by_class(
                    result, POINTS, ["map_ha", *measures], tr("Counted over the points, not weighted by area.")
                )
            )
        if not named:
            shown = ["users_accuracy", "producers_accuracy", "iou"] + ["giou"] * bool(result.pixels)
            series = {self._names[m]: [self._figure(result, m, value).value for value in self._legend] for m in shown}
            bars = grouped_bars([entry.name for entry in self._legend.values()], series, tr("By class"))
            parts += [figure(bars, tr("Accuracy beside IoU and GIoU, by class.")), tag("h2", tr("Error matrices"))]
        captions = {
            PIXELS: tr("Error matrix over all pixels, in pixel counts."),
            POINTS: tr("Error matrix over the points, in counts."),
            WEIGHTED: tr("Error matrix estimated from the points, in shares of the area."),
        }
        for basis, matrix in result.matrices().items():
            parts.append(
                heat_map(matrix, self._legend, captions[basis], percent if basis == WEIGHTED else "{:,.0f}".format)
            )
        whole, bases = list(self._names)[:7], list(result.matrices())
        rows = [
            [self._names[measure], *(self._cell(result, measure, None, basis) for basis in bases)] for measure in whole
        ]
        return join(
            [
                *parts,
                table(
                    ["", *(self._bases[basis] for basis in bases)], rows, tr("The whole map, by each way of counting.")
                ),
            ]
        )

    def _by_class(self, result: MapResult, basis: str, measures: list[str], caption: str) -> Html:
        rows = [[swatch(e), *(self._cell(result, m, e.value, basis) for m in measures)] for e in self._legend.values()]
        return table([tr("Class"), *(self._names[measure] for measure in measures)], rows, caption)

    def explanation(self) -> Html:
        result = self._all.maps[0]
        overall, mean = (percent(self._figure(result, measure).value) for measure in ("overall_accuracy", "mean_iou"))
        sentences = [
            tr(
                "{name} has an overall accuracy of {overall} and a mean IoU of {mean}. Overall accuracy follows the "
                "largest classes, while mean IoU gives every class the same weight.",
                name=result.name,
                overall=overall,
                mean=mean,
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

    def method(self) -> Html:
        assessment, first = self._all, self._all.maps[0]
        notes = [
            *assessment.notes,
            tr(
                "Means cover the classes that occur on the map or in the reference; a dash is 0/0. Mean "
                "GIoU covers those that occur in both."
            ),
        ]
        notes.append(
            tr(
                "Intervals use the normal approximation, which is too narrow for a class with few points. "
                "None is shown where the points do not vary."
            )
        )
        if assessment.seed is not None:
            notes.append(
                tr(
                    "The points are a simple random sample of the scored pixels, with the seed {seed}.",
                    seed=assessment.seed,
                )
            )
        if math.isnan(first.hectares.sum()):
            notes.append(tr("The map has no coordinate reference system, so there are no areas."))
        rows = [[reason, f"{count:,}"] for reason, count in assessment.left_out.items()]
        left_out = (
            table([tr("Reason"), tr("Pixels") if first.pixels else tr("Points")], rows)
            if rows
            else tag("p", tr("Nothing was left out."))
        )
        sources = tr(
            "Estimators follow Olofsson et al. 2014 and Stehman 2014, and disagreement Pontius and Millones 2011. "
            "IoU and GIoU are set beside the error matrix as in Choi et al. 2019."
        )
        return join([tag("h2", tr("What was left out")), left_out, tag("h2", tr("Method")), bullets([*notes, sources])])


def _hectares(value: float) -> str:
    return number(value, 2 if not 0 < value < 0.1 else 4)


def _design_sentence(result: MapResult) -> str:
    if result.design == "stratified":
        return tr("The points carry their stratified design, which gives the weights.")
    if result.design == "simple":
        return tr("The points are taken as a simple random sample.")
    sentence = tr("The points are post-stratified by map class.")
    return (
        sentence
        if result.pixels
        else f"{sentence} {tr('That is sound only if they were placed at random, at least within each class.')}"
    )
