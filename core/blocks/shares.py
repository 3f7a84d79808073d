"""Reads what clustering needs from a layer of blocks: their class shares, their known types and where they lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..labels.classmap import Code, in_order
from ..labels.codes import as_codes
from ..labels.tables import parse_number
from ..labels.window_labels import too_many_values
from ..legend import MAX_CLASSES
from ..progress import Progress
from .kmeans import canonical_order
from .thumbnail import Thumbnail

NO_TYPE = -1


class LeftOut(NamedTuple):
    """How many blocks cannot be clustered, by the reason."""

    with_null: int
    without_cover: int


@dataclass(frozen=True)
class BlockShares:
    """The blocks that can be clustered, in an order that does not depend on the order of the features."""

    shares: np.ndarray  # (usable blocks, fields); each row adds up to 1
    positions: np.ndarray  # of each usable block among the layer's features
    types: np.ndarray | None  # each usable block's known type as an index, or NO_TYPE; None without a truth field
    feature_count: int
    left_out: LeftOut
    thumbnail: Thumbnail | None


def read_shares(
    blocks: Features, field_names: Sequence[str], *, truth_field: str, with_thumbnail: bool, progress: Progress
) -> BlockShares:
    """Reads the blocks in one pass. The fields may hold shares or areas, and `truth_field` may be empty."""
    wanted = list(field_names)
    if truth_field:
        wanted.append(blocks.require_field(truth_field))
    thumbnail = Thumbnail(blocks.bounds, blocks.crs) if with_thumbnail and blocks.bounds else None

    parts = [np.empty((0, len(field_names)))]
    type_values: list[Any] = []
    for batch in blocks.batches(wanted, progress=progress, geometry=thumbnail is not None):
        columns = [_numbers(name, batch.columns[index]) for index, name in enumerate(field_names)]
        parts.append(np.column_stack(columns))
        if truth_field:
            type_values += batch.columns[-1]
        if thumbnail:
            thumbnail.add(batch.geometries)
    amounts = np.concatenate(parts)
    del parts  # A million blocks take much memory.

    totals = amounts.sum(axis=1)
    usable = np.flatnonzero(totals > 0)
    shares = amounts[usable] / totals[usable, None]
    order = canonical_order(shares)
    positions = usable[order]
    return BlockShares(
        shares=shares[order],
        positions=positions,
        types=_type_indices(type_values, truth_field)[positions] if truth_field else None,
        feature_count=len(totals),
        left_out=LeftOut(with_null=int(np.isnan(totals).sum()), without_cover=int((totals == 0).sum())),
        thumbnail=thumbnail,
    )


def _numbers(field_name: str, column: list[Any]) -> np.ndarray:
    """A field's values as numbers of 0 or more, with NaN for NULL."""
    try:
        values = np.array(column, float)
    except (ValueError, TypeError):  # text, as a CSV layer has
        texts = ["" if value is None else str(value).strip() for value in column]
        words = [text for text in texts if text and parse_number(text) is None]
        if words:
            raise LandsightError(
                f"The field '{field_name}' holds '{words[0]}', which is not a number. Check FIELDS."
            ) from None
        values = np.array([parse_number(text) for text in texts], float)
    impossible = values[(values < 0) | np.isinf(values)]
    if len(impossible):
        raise LandsightError(
            f"The field '{field_name}' holds {impossible[0]:g}, which is no share or area. Set such values to NULL."
        )
    return values


def _type_indices(values: list[Any], truth_field: str) -> np.ndarray:
    """Each value's index among the sorted types, or NO_TYPE for an empty one."""
    codes = as_codes(values)
    types = in_order(code for code in codes if code is not None)
    if len(types) > MAX_CLASSES:
        raise too_many_values(f"TRUTH_FIELD {truth_field}", MAX_CLASSES)
    index_of: dict[Code | None, int] = {code: index for index, code in enumerate(types)}
    return np.array([index_of.get(code, NO_TYPE) for code in codes], int)
