"""The report of `hsbdkmeans`."""

from __future__ import annotations

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from ..blocks.clustering import Clusters, ClusterSettings
from ..blocks.stability import suggested_clusters
from ..language import tr, translatable
from .block_types import class_tree, composition, examples, map_of, method_notes
from .charts import curve
from .page import Html, bullets, cards, figure, number, percent, swatch, table, tag, whole_number, write_page

# The shade of the cell that holds all the blocks of a known type.
_CELL_RGB, _DARKEST_OPACITY = "43,106,153", 0.55


def write_blocks_report(result: Clusters, settings: ClusterSettings, name: str, path: Path) -> None:
    """Writes which types of block were found in the layer `name`, what they are made of, and how they were found."""
    write_page(
        path,
        tr("Block types of {name}", name=name),
        tag("p", tr("Dissimilarities: {source}.", source=result.typology.table.source), class_="lead"),
        _headline(result),
        *map_of(result.typed, tr("No cluster")),
        tag("h2", tr("Clusters")),
        _cluster_table(result),
        *composition(result.typed),
        *examples(result.typed),
        *_by_known_type(result, settings),
        *_agreement(result, settings),
        *_trials(result, settings),
        *class_tree(result.typology),
        tag("h2", tr("Method")),
        _method(result, settings),
    )


def _headline(result: Clusters) -> Html:
    values = [
        (tr("Blocks"), whole_number(len(result.distances))),
        (tr("Clusters"), str(len(result.typed.legend))),
        (tr("Stability"), number(result.stability, 2)),
    ]
    if result.best:
        values.append((tr("F-measure"), number(result.best.matched_f)))
        values.append((tr("Kappa"), number(result.best.matched_kappa)))
    return cards(values)


def _cluster_table(result: Clusters) -> Html:
    sizes = result.typed.portraits.sizes
    mean_distances = np.bincount(result.typed.types, result.distances) / sizes
    rows = [
        [swatch(entry, with_value=False), whole_number(size), percent(size / sizes.sum()), number(distance)]
        for entry, size, distance in zip(result.typed.legend.values(), sizes, mean_distances, strict=True)
    ]
    return table([tr("Cluster"), tr("Blocks"), tr("Share"), tr("Mean distance")], rows)


def _by_known_type(result: Clusters, settings: ClusterSettings) -> list[Html]:
    """The blocks of each known type in each cluster, if the user gave such types."""
    labels = result.typed.blocks.labels.get(settings.truth_field or settings.type_field)
    if labels is None:
        return []
    rows = []
    for name, counts in zip(labels.names, result.typed.against(labels.types, len(labels.names)).T, strict=True):
        cells = []
        for count in counts:
            shade = f"background:rgba({_CELL_RGB},{_DARKEST_OPACITY * count / counts.sum():.2f})"
            cells.append(tag("td", whole_number(count), style=shade))
        rows.append(tag("tr", tag("th", name), *cells, tag("td", whole_number(counts.sum()))))
    clusters = [swatch(replace(entry, name=str(value))) for value, entry in result.typed.legend.items()]
    head = tag("tr", *(tag("th", heading) for heading in (labels.field, *clusters, tr("Total"))))
    caption = tag("caption", tr("The blocks of each known type (rows) in each cluster (columns)."))
    whole = tag("table", caption, tag("thead", head), tag("tbody", *rows))
    return [tag("h2", tr("Clusters by known type")), tag("div", whole, class_="wide")]


def _agreement(result: Clusters, settings: ClusterSettings) -> list[Html]:
    """The scores against the known types for each distance, if the user gave such types."""
    if not result.scores:
        return []
    rows = []
    for distance, runs in result.scores.items():
        values = np.array([astuple(run) for run in runs])  # (runs, measures), in the order of the headings
        deviations = values.std(0, ddof=1) if len(runs) > 1 else np.full(values.shape[1], np.nan)
        cells = [
            f"{number(mean)} ± {number(deviation)}" for mean, deviation in zip(values.mean(0), deviations, strict=True)
        ]
        rows.append([distance, *cells])
    headings = [
        tr("Distance"),
        tr("Matched F"),
        tr("Matched F, by size"),
        tr("Matched kappa"),
        tr("Pair F"),
        tr("Pair kappa"),
    ]
    caption = tr(
        "Against {field}, counting blocks: mean ± standard deviation over {runs} runs.",
        field=settings.truth_field,
        runs=settings.runs,
    )
    meaning = tr(
        "Matched scores give each cluster its majority type, and tend to rise with the number of clusters. Pair "
        "scores ask whether two blocks belong together; pair kappa is the adjusted Rand index."
    )
    if result.typology.space.form:
        meaning += " " + tr("The Manhattan distance is on the cover alone.")
    return [tag("h2", tr("Agreement with the known types")), table(headings, rows, caption), tag("p", meaning)]


def _trials(result: Clusters, settings: ClusterSettings) -> list[Html]:
    """The curves of the fit and of the stability against the number of clusters, if other numbers were tried."""
    if not result.trials:
        return []
    counts, costs, _ = zip(*result.trials, strict=True)
    fit = curve(counts, costs, tr("Clusters"), tr("Mean distance to the centre"), marked=settings.clusters)
    figures = [figure(fit, tr("Where the curve flattens, more clusters add little."))]
    if suggested := suggested_clusters(result.trials):
        counts, _, stabilities = zip(*(trial for trial in result.trials if not np.isnan(trial.stability)), strict=True)
        chart = curve(counts, stabilities, tr("Clusters"), tr("Stability"), marked=settings.clusters)
        caption = tr("Choose a peak. The largest of the most stable numbers is {count}.", count=suggested)
        figures.append(figure(chart, caption))
    return [tag("h2", tr("Fit against the number of clusters")), tag("div", *figures, class_="pictures")]


def _method(result: Clusters, settings: ClusterSettings) -> Html:
    method = translatable(
        "K-means with {centre} centres and k-means++ seeding; the best of {runs} runs, with the seed {seed}."
    )
    if settings.type_field:
        method = translatable(
            "K-means with {centre} centres and the seed {seed}. Each of {runs} runs started near the labelled types, "
            "and the one that agrees best with the labels was kept."
        )
    notes = [
        tr(method, centre=settings.centre, runs=settings.runs, seed=settings.seed),
        tr("Stability is the pair kappa between the better half of the runs. It is 1 if they find the same clusters."),
        tr("Each histogram is divided by its sum. Clusters are numbered by falling size."),
    ]
    if settings.type_field and result.scores:
        notes.append(tr("The scores leave out the blocks that were used as labels."))
    return bullets(notes + method_notes(result.typology, result.typed))
