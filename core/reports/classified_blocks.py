"""The report of `classifyblocks`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..accuracy.matrix import score
from ..arithmetic import ratio
from ..blocks.classifier import TypeModel
from ..blocks.learning import FOLDS, Classification
from ..language import tr
from .block_types import class_tree, composition, examples, map_of, method_notes
from .charts import heat_map
from .page import Html, bullets, cards, number, percent, swatch, table, tag, whole_number, write_page


def write_classification_report(result: Classification, name: str, path: Path) -> None:
    """Writes which types the blocks of the layer `name` were given, and how far that can be trusted."""
    typed = result.typed
    write_page(
        path,
        tr("Block types of {name}", name=name),
        tag("p", tr("Dissimilarities: {source}.", source=result.typology.table.source), class_="lead"),
        _headline(result),
        *map_of(typed, tr("No type")),
        tag("h2", tr("Block types")),
        _type_table(result),
        *_validation(result),
        *composition(typed),
        *examples(typed),
        *class_tree(result.typology),
        tag("h2", tr("Method")),
        bullets([_rule_note(result), *method_notes(result.typology, typed)]),
    )


def _headline(result: Classification) -> Html:
    values = [(tr("Blocks"), whole_number(len(result.confidence))), (tr("Block types"), str(len(result.typed.legend)))]
    if result.label_counts is not None:
        values.append((tr("Labelled blocks"), whole_number(result.label_counts.sum())))
    if result.kappa is not None:
        values.append((tr("Cross-validated kappa"), number(result.kappa, 2)))
    return cards([*values, (tr("Mean confidence"), percent(float(result.confidence.mean())))])


def _type_table(result: Classification) -> Html:
    typed = result.typed
    sizes = typed.portraits.sizes
    confidence = ratio(np.bincount(typed.types, result.confidence, len(sizes)), sizes)
    headings = [tr("Type"), tr("Blocks"), tr("Share"), tr("Mean confidence")]
    rows = []
    for index, entry in enumerate(typed.legend.values()):
        traits = tag("small", typed.portraits.traits(index))
        name = tag("div", swatch(entry), traits)
        rows.append([name, whole_number(sizes[index]), percent(sizes[index] / sizes.sum()), percent(confidence[index])])
    if result.label_counts is not None:
        headings.append(tr("Labelled blocks"))
        for row, count in zip(rows, result.label_counts, strict=True):
            row.append(whole_number(count))
    return table(headings, rows)


def _validation(result: Classification) -> list[Html]:
    """How the labelled blocks were typed when their labels were hidden."""
    if result.held_out is None:
        return []
    caption = tr(
        "Labelled blocks, typed in {folds} rounds, each time without a part of the labels. {share} got their own type.",
        folds=FOLDS,
        share=percent(score(result.held_out).overall),
    )
    meaning = tr(
        "The score describes blocks like the labelled ones. If you labelled only clear cases, or one district, the "
        "other blocks are typed less well. Label more blocks of the types that are confused, or join those types."
    )
    matrix = heat_map(result.held_out, result.typed.legend, caption, whole_number)
    return [tag("h2", tr("Cross-validation")), matrix, tag("p", meaning)]


def _rule_note(result: Classification) -> str:
    if isinstance(result.typology.rule, TypeModel):
        return tr("Each block gets its most probable type. The confidence is the probability of that type.")
    return tr("Each block gets the type of the nearest centre. The confidence is 1 there, and 0.5 between two types.")
