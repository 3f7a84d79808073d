"""The report of `learn`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..accuracy.matrix import score
from ..language import tr
from ..learning.job import Learnt
from ..legend import Legend
from ..rasters.raster import Raster
from .charts import heat_map
from .maps import raster_figures
from .page import Html, bullets, cards, percent, swatch, table, tag, translated, whole_number, write_page
from .provenance import how_made

_ENOUGH_LABELS = 5  # of a class
_WORTH_MENTIONING = 0.1  # of a class's labelled pixels, mapped as one other class


def write_learning_report(learnt: Learnt, image: Raster, mapped: Raster, path: Path) -> None:
    """Writes how well the labels were learnt, and what to label next."""
    legend = translated(learnt.description.classes)
    counts = learnt.validation.counts
    lead = tr(
        "Each polygon or point was scored by a model that had not seen it. You chose where to draw, so these scores "
        "are not the accuracy of the map. For that, use 'Draw sample points' and 'Assess a map'."
    )
    headline = [
        (tr("Mean IoU"), percent(learnt.validation.mean_iou)),
        (tr("Overall accuracy"), percent(score(counts).overall)),
        (tr("Labels"), whole_number(learnt.polygons.sum())),
    ]
    matrix = (
        [heat_map(counts, legend, tr("Error matrix over the labelled pixels."), whole_number)] if counts.any() else []
    )
    write_page(
        path,
        tr("Classes learnt on {name}", name=image.name),
        tag("p", lead, class_="lead"),
        cards(headline),
        raster_figures(mapped, mapped.name, image),
        tag("h2", tr("What to label next")),
        bullets(_advice(learnt, legend)),
        tag("h2", tr("By class")),
        _class_table(learnt, legend),
        *matrix,
        tag("h2", tr("Method")),
        bullets([*learnt.notes, *_rival(learnt)]),
        how_made([mapped]),
    )


def _advice(learnt: Learnt, legend: Legend) -> list[str]:
    names = [entry.name for entry in legend.values()]
    advice = []
    if few := [name for name, count in zip(names, learnt.polygons, strict=True) if count < _ENOUGH_LABELS]:
        advice.append(tr("These classes have few labels. Draw more, far apart: {classes}.", classes=", ".join(few)))
    counts = learnt.validation.counts
    confused = counts / np.maximum(counts.sum(0), 1)
    np.fill_diagonal(confused, 0)
    mapped, labelled = np.unravel_index(confused.argmax(), confused.shape)
    if confused.max() >= _WORTH_MENTIONING:
        advice.append(
            tr(
                "{share} of {labelled} was taken for {mapped}. Label both where they look most alike.",
                share=percent(confused.max()),
                labelled=names[labelled],
                mapped=names[mapped],
            )
        )
    advice.append(tr("Draw a small polygon where the map is wrong, and at each doubt whose class you can tell."))
    advice.append(tr("Corrections are hard cases, so the score may fall while the map gets better."))
    return advice


def _class_table(learnt: Learnt, legend: Legend) -> Html:
    headings = [
        tr("Class"),
        tr("Labels"),
        tr("Labelled pixels"),
        tr("Share of the map (about)"),
        tr("User's accuracy"),
        tr("Producer's accuracy"),
        "IoU",
    ]
    scores = score(learnt.validation.counts)
    measures = np.where(learnt.validation.is_tested, [scores.users, scores.producers, scores.iou], np.nan)
    rows = []
    for index, entry in enumerate(legend.values()):
        amounts = [whole_number(learnt.polygons[index]), whole_number(learnt.pixels[index])]
        rows.append([swatch(entry), *amounts, percent(learnt.shares[index]), *map(percent, measures[:, index])])
    return table(headings, rows)


def _rival(learnt: Learnt) -> list[str]:
    """How the other choice of features scored, if there was one."""
    if not learnt.rival or not learnt.rival.is_tested.any():
        return []
    other = percent(learnt.rival.mean_iou)
    if not learnt.uses_network:
        return [tr("The shipped network's features did not help. They scored {score}.", score=other)]
    sentences = [tr("Without the shipped network's features, the mean IoU was {score}.", score=other)]
    if learnt.rival.mean_iou > learnt.validation.mean_iou:
        sentences.append(tr("Chance explains that difference, and the features usually give the better map."))
    return [" ".join(sentences)]
