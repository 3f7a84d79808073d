"""The report of `hsbdkmeans`."""

from __future__ import annotations

from dataclasses import astuple
from pathlib import Path

import numpy as np

from ..blocks.typology import ClusterSettings, Typology
from ..language import tr
from ..legend import Entry, palette
from .charts import curve, dendrogram, stacked_bars
from .page import Html, bullets, cards, figure, key, number, percent, swatch, table, tag, write_page
from .pictures import class_picture

# Classes take their colours from this far on in the palette, so that they do not look like clusters.
_FIRST_CLASS_COLOUR = 300
# The chart of composition leaves out a class that has no more than this share of any cluster.
_SMALLEST_SHARE = 0.005


def write_blocks_report(typology: Typology, settings: ClusterSettings, name: str, path: Path) -> None:
    """Writes which types of block were found in the layer `name`, what they are made of, and how they were found."""
    # Clusters are numbered from 1, and 0 is for the blocks that were left out.
    sizes = np.bincount(typology.clusters, minlength=len(typology.legend) + 1)[1:]
    write_page(
        path,
        tr("Block types of {name}", name=name),
        tag("p", tr("Dissimilarities: {source}.", source=typology.table.source), class_="lead"),
        _headline(typology, sizes),
        *_map(typology),
        tag("h2", tr("Clusters")),
        _cluster_table(typology, sizes),
        *_composition(typology),
        *_agreement(typology, settings),
        *_fit(typology, settings),
        tag("h2", tr("Dendrogram")),
        _tree(typology),
        tag("h2", tr("Method")),
        _method(typology, settings),
    )


def _headline(typology: Typology, sizes: np.ndarray) -> Html:
    values = [
        (tr("Blocks"), f"{sizes.sum():,}"),
        (tr("Clusters"), str(len(typology.legend))),
        (tr("Mean distance to the centre"), number(float(np.nanmean(typology.distances)))),
    ]
    if typology.best:
        values.append((tr("F-measure"), number(typology.best.matched_f)))
        values.append((tr("Kappa"), number(typology.best.matched_kappa)))
    return cards(values)


def _map(typology: Typology) -> list[Html]:
    """A picture of the blocks in their clusters' colours, if there is one."""
    if typology.picture is None:
        return []
    legend = dict(typology.legend)
    if any(typology.left_out):
        legend[0] = Entry(0, tr("No cluster"), "#dddddd")
    return [
        tag("div", class_picture(typology.picture, legend, tr("Map")), class_="pictures"),
        key(legend, with_values=False),
    ]


def _cluster_table(typology: Typology, sizes: np.ndarray) -> Html:
    mean_distances = np.bincount(typology.clusters, np.nan_to_num(typology.distances))[1:] / sizes
    rows = [
        [swatch(entry, with_value=False), f"{size:,}", percent(size / sizes.sum()), number(distance)]
        for entry, size, distance in zip(typology.legend.values(), sizes, mean_distances, strict=True)
    ]
    return table([tr("Cluster"), tr("Blocks"), tr("Share"), tr("Mean distance")], rows)


def _composition(typology: Typology) -> list[Html]:
    """Each cluster's mean share of each class, as a chart and as a table."""
    shown = np.flatnonzero(typology.composition.max(0) > _SMALLEST_SHARE)
    classes = {
        index: Entry(index, typology.titles[index], palette(_FIRST_CLASS_COLOUR + rank))
        for rank, index in enumerate(shown.tolist())
    }
    clusters = [str(value) for value in typology.legend]
    bars = stacked_bars(clusters, typology.composition[:, shown], classes, tr("Composition"))
    rows = [
        [title, *map(percent, shares)] for title, shares in zip(typology.titles, typology.composition.T, strict=True)
    ]
    return [
        figure(bars, tr("What each cluster is made of: the mean shares of its blocks.")),
        table([tr("Class"), *clusters], rows),
    ]


def _agreement(typology: Typology, settings: ClusterSettings) -> list[Html]:
    """The scores against the known types for each distance, if the user gave such types."""
    if not typology.scores:
        return []
    rows = []
    for distance, runs in typology.scores.items():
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
    return [tag("h2", tr("Agreement with the known types")), table(headings, rows, caption), tag("p", meaning)]


def _fit(typology: Typology, settings: ClusterSettings) -> list[Html]:
    """The curve of the fit against the number of clusters, if other numbers were tried."""
    if not typology.curve:
        return []
    counts, costs = zip(*typology.curve, strict=True)
    chart = curve(counts, costs, tr("Clusters"), tr("Mean distance to the centre"), marked=settings.clusters)
    return [
        tag("h2", tr("Fit against the number of clusters")),
        figure(chart, tr("Where the curve flattens, more clusters add little.")),
    ]


def _tree(typology: Typology) -> Html:
    """The dendrogram of the classes."""
    names = [typology.table.name_of(row) or heading for row, heading in enumerate(typology.table.headings)]
    merges = [(node.children, node.height) for node in typology.tree.nodes[len(names) :]]
    caption = tr(
        "Moving area between two classes costs twice the height at which they join. The tree has {count} stages.",
        count=len(typology.tree.stage_heights),
    )
    return figure(dendrogram(names, merges, tr("Dendrogram")), caption)


def _method(typology: Typology, settings: ClusterSettings) -> Html:
    with_null, only_zeros, barely_covered = typology.left_out
    notes = [
        tr(
            "K-means with {centre} centres and k-means++ seeding; the best of {runs} runs, with the seed {seed}.",
            centre=settings.centre,
            runs=settings.runs,
            seed=settings.seed,
        ),
        tr("Each histogram is divided by its sum. Clusters are numbered by falling size."),
        tr(
            "Left out: {null} blocks with a NULL share, {empty} with only zeros, and {barely} with too little cover.",
            null=with_null,
            empty=only_zeros,
            barely=barely_covered,
        ),
        tr("HSBD follows Kurtz et al. 2012, with average linkage and a Manhattan distance at each stage."),
    ]
    return bullets(notes)
