"""The report of `hsbdkmeans`."""

from __future__ import annotations

from dataclasses import astuple
from pathlib import Path

import numpy as np

from ..blocks.typology import ClusterSettings, Typology
from ..language import tr
from ..legend import Entry, palette
from .charts import curve, dendrogram, stacked_bars
from .page import Html, bullets, cards, figure, join, key, number, percent, swatch, table, tag, write_page
from .pictures import class_picture

# Further on in the palette, so that classes do not look like clusters.
PASTELS = 300


def write_blocks_report(typology: Typology, settings: ClusterSettings, name: str, path: Path) -> None:
    legend, clusters = typology.legend, typology.clusters
    sizes = np.bincount(clusters, minlength=len(legend) + 1)[1:]
    spread = np.bincount(clusters, np.nan_to_num(typology.distances))[1:] / sizes
    headline = [
        (tr("Blocks"), f"{sizes.sum():,}"),
        (tr("Clusters"), str(len(legend))),
        (tr("Mean distance to the centre"), number(float(np.nanmean(typology.distances)))),
    ]
    if typology.best:
        headline += [
            (tr("F-measure"), number(typology.best.matched_f)),
            (tr("Kappa"), number(typology.best.matched_kappa)),
        ]
    rows = [
        [swatch(entry, False), f"{size:,}", percent(size / sizes.sum()), number(mean)]
        for entry, size, mean in zip(legend.values(), sizes, spread, strict=True)
    ]
    used = np.flatnonzero(typology.composition.max(0) > 0.005)
    classes = {
        int(index): Entry(int(index), typology.titles[index], palette(PASTELS + rank))
        for rank, index in enumerate(used)
    }
    composition = stacked_bars(
        [str(value) for value in legend], typology.composition[:, used], classes, tr("Composition")
    )
    shares = [
        [title, *map(percent, column)] for title, column in zip(typology.titles, typology.composition.T, strict=True)
    ]
    names = [typology.table.name_of(row) or heading for row, heading in enumerate(typology.table.headings)]
    tree = dendrogram(
        names, [(node.children, node.height) for node in typology.tree.nodes[len(names) :]], tr("Dendrogram")
    )
    notes = [
        tr(
            "K-means with {centre} centres and k-means++ seeding; the best of {runs} runs, with the seed {seed}.",
            centre=settings.centre,
            runs=settings.runs,
            seed=settings.seed,
        ),
        tr("Each histogram is divided by its sum. Clusters are numbered by falling size."),
        tr(
            "Left out: {null} blocks with a NULL share, and {empty} with only zeros.",
            null=typology.left_out[0],
            empty=typology.left_out[1],
        ),
        tr("HSBD follows Kurtz et al. 2012, with average linkage and a Manhattan distance at each stage."),
    ]
    write_page(
        path,
        tr("Block types of {name}", name=name),
        tag("p", tr("Dissimilarities: {source}.", source=typology.table.source), class_="lead"),
        cards(headline),
        *_map(typology),
        tag("h2", tr("Clusters")),
        table([tr("Cluster"), tr("Blocks"), tr("Share"), tr("Mean distance")], rows),
        figure(composition, tr("What each cluster is made of: the mean shares of its blocks.")),
        table([tr("Class"), *legend], shares),
        *_scores(typology, settings),
        *_fit(typology, settings),
        tag("h2", tr("Dendrogram")),
        figure(
            tree,
            tr(
                "Moving area between two classes costs twice the height at which they join. "
                "The tree has {count} stages.",
                count=len(typology.tree.stage_heights),
            ),
        ),
        tag("h2", tr("Method")),
        bullets(notes),
    )


def _map(typology: Typology) -> list[Html]:
    if typology.picture is None:
        return []
    legend = typology.legend | ({0: Entry(0, tr("No cluster"), "#dddddd")} if any(typology.left_out) else {})
    return [
        tag("div", class_picture(typology.picture, legend, tr("Map")), class_="pictures"),
        key(legend, with_values=False),
    ]


def _scores(typology: Typology, settings: ClusterSettings) -> list[Html]:
    if not typology.scores:
        return []
    rows = []
    for distance, runs in typology.scores.items():
        values = np.array([astuple(run) for run in runs])
        deviations = values.std(0, ddof=1) if len(runs) > 1 else np.full(values.shape[1], np.nan)
        rows.append(
            [distance, *(join([number(m), " ± ", number(s)]) for m, s in zip(values.mean(0), deviations, strict=True))]
        )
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
    if not typology.curve:
        return []
    counts, costs = zip(*typology.curve, strict=True)
    chart = curve(counts, costs, tr("Clusters"), tr("Mean distance to the centre"), settings.clusters)
    return [
        tag("h2", tr("Fit against the number of clusters")),
        figure(chart, tr("Where the curve flattens, more clusters add little.")),
    ]
