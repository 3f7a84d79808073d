"""A typology: a set of named block types, with all that is needed to give them to other blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import LandsightError
from ..geo.features import BATCH
from ..labels.tables import folded
from ..language import tr, translatable
from ..legend import Entry, Legend
from ..progress import Progress
from .classifier import NearestCentre, TypeModel
from .dissimilarity import Dissimilarities, ShareField
from .shares import BlockShares
from .space import BlockSpace

_SHAPEFILE_NAME_LENGTH = 10
_REMEDY = translatable(
    "Make both histograms with the same CLASS_MAP, which gives every class a field, or set FIELDS. If only the "
    "wording differs, edit the classes in the typology file."
)


@dataclass(frozen=True)
class Typology:
    """Block types, whether they were clustered or learnt from labels."""

    types: list[Entry]  # numbered from 1; several may have one name, and then count as one type
    classes: list[ShareField]  # in the order of the rows of the space's `members`
    table: Dissimilarities  # from which the space was made
    space: BlockSpace
    rule: NearestCentre | TypeModel

    def legend(self) -> Legend:
        """The distinct types, numbered from 1."""
        first_of_name: dict[str, Entry] = {}
        for entry in self.types:
            first_of_name.setdefault(folded(entry.name), entry)
        numbered = enumerate(first_of_name.values(), start=1)
        return {value: Entry(value, entry.name, entry.colour) for value, entry in numbered}

    def assign(
        self, points: np.ndarray, progress: Progress, given: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's type, as an index into the legend from 0, and the confidence in it.

        A point keeps its type in `given`, unless that is negative.
        """
        names = [folded(entry.name) for entry in self.legend().values()]
        groups = np.array([names.index(folded(entry.name)) for entry in self.types])
        types = np.full(len(points), -1) if given is None else given.copy()
        confidence = np.empty(len(points))
        for start in range(0, len(points), BATCH):
            part = slice(start, start + BATCH)
            support = self.rule.support(points[part], groups)
            types[part] = np.where(types[part] < 0, support.argmax(axis=1), types[part])
            confidence[part] = support[np.arange(len(support)), types[part]].clip(max=1)
            progress.report(start / len(points))
        return types, confidence

    def matched(self, blocks: BlockShares, layer_name: str) -> BlockShares:
        """The blocks with their fields in the order of the typology's classes, which must be the same classes."""
        lacking = [histogram.title for histogram in self.space.form if histogram not in blocks.form]
        if lacking:
            raise LandsightError(
                tr(
                    "The typology uses building form that {layer} lacks: {lacking}. Run 'Building form of blocks' "
                    "first, with HEIGHT_FIELD if heights are needed.",
                    layer=layer_name,
                    lacking=", ".join(lacking),
                )
            )
        columns = [_column_of(wanted, blocks.fields) for wanted in self.classes]
        found = [column for column in columns if column is not None]
        missing = [
            wanted
            for wanted, column in zip(self.classes, columns, strict=True)
            if column is None or found.count(column) > 1
        ]
        extra = [each for column, each in enumerate(blocks.fields) if column not in found]
        if missing or extra:
            raise LandsightError(
                tr(
                    "The classes of {layer} do not match the typology's. Only in the typology: {missing}. Only in the "
                    "layer: {extra}. {remedy}",
                    layer=layer_name,
                    missing=_listed(missing),
                    extra=_listed(extra),
                    remedy=tr(_REMEDY),
                )
            )
        return blocks.arranged(found)


def _column_of(wanted: ShareField, fields: list[ShareField]) -> int | None:
    """The field that holds a class: the one with the class's name, or else the one with its field's name."""
    name = folded(wanted.class_name)
    same_class = [column for column, each in enumerate(fields) if name and folded(each.class_name) == name]
    if len(same_class) == 1:
        return same_class[0]
    # share_1 of "Roof" is not share_1 of "Water".
    possible = same_class or [column for column, each in enumerate(fields) if not (name and each.class_name)]
    for is_same in (str.__eq__, _is_same_when_cut):
        found = [column for column in possible if is_same(fields[column].name.lower(), wanted.name.lower())]
        if len(found) == 1:
            return found[0]
    return None


def _is_same_when_cut(first: str, second: str) -> bool:
    """Whether one name is what a Shapefile leaves of the other."""
    return first[:_SHAPEFILE_NAME_LENGTH] == second or first == second[:_SHAPEFILE_NAME_LENGTH]


def _listed(fields: list[ShareField]) -> str:
    return ", ".join(f"{each.name} ({each.class_name})" if each.class_name else each.name for each in fields) or tr(
        "none"
    )
