"""Reads what the classifiers need from a layer of blocks: their class shares, their known types and where they lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import shapely

from ..arithmetic import ratio
from ..errors import LandsightError
from ..geo.features import Features
from ..geo.ground import square_metres_per_unit
from ..labels.classmap import Code, in_order
from ..labels.codes import as_codes
from ..labels.tables import parse_number
from ..labels.window_labels import too_many_values
from ..legend import MAX_CLASSES
from ..progress import Progress
from .dissimilarity import ShareField
from .kmeans import canonical_order
from .options import DEFAULT_MIN_COVERAGE
from .own_fields import COVERAGE_FIELD, COVERED_AREA_FIELD, columns_of_one_whole, is_share, marked_shares
from .thumbnail import Thumbnail

NO_TYPE = -1
# A block that is covered to exactly the minimum must not fall below it by rounding.
_COVERAGE_ROUNDING = 1e-6


class LeftOut(NamedTuple):
    """How many blocks get no type, by the reason."""

    with_null: int
    without_cover: int
    barely_covered: int


@dataclass(frozen=True)
class ReadSettings:
    """What to read from the blocks."""

    share_fields: Sequence[str] = ()  # of shares or areas; without any, the layer's own histogram is found
    aliases: Mapping[str, str] = field(default_factory=dict)  # by the field's name
    min_coverage: float = DEFAULT_MIN_COVERAGE
    truth_field: str = ""  # holds known types to score against
    with_thumbnail: bool = False


@dataclass(frozen=True)
class BlockShares:
    """The blocks that can get a type, in an order that does not depend on the order of the features."""

    fields: list[ShareField]
    shares: np.ndarray  # (usable blocks, fields); each row adds up to 1
    positions: np.ndarray  # of each usable block among the layer's features
    types: np.ndarray | None  # each usable block's known type as an index, or NO_TYPE; None without a truth field
    feature_count: int
    left_out: LeftOut
    thumbnail: Thumbnail | None


def read_shares(blocks: Features, settings: ReadSettings, progress: Progress) -> BlockShares:
    """Reads the blocks in one pass, and warns of those that cannot get a type."""
    marked = marked_shares(blocks.field_names)
    names = list(settings.share_fields) or marked or list(filter(is_share, blocks.field_names))
    _require_histogram(blocks, names)
    coverage_field = _coverage_field(blocks, names, marked)
    needs_areas = coverage_field.lower() == COVERED_AREA_FIELD
    number_fields = names + [coverage_field] if coverage_field else names
    wanted = number_fields + [blocks.require_field(settings.truth_field)] if settings.truth_field else number_fields
    thumbnail = Thumbnail(blocks.bounds, blocks.crs) if settings.with_thumbnail and blocks.bounds else None

    parts = [np.empty((0, len(number_fields)))]
    areas = [np.empty(0)]
    faults: dict[str, str] = {}
    type_values: list[Any] = []
    for batch in blocks.batches(wanted, progress=progress, geometry=needs_areas or thumbnail is not None):
        parts.append(np.column_stack([_numbers(n, batch.columns[i], faults) for i, n in enumerate(number_fields)]))
        if settings.truth_field:
            type_values += batch.columns[-1]
        if needs_areas:
            areas.append(_square_metres(batch.geometries, blocks.crs))
        if thumbnail:
            thumbnail.add(batch.geometries)
    numbers = np.concatenate(parts)
    del parts  # A million blocks take much memory.

    amounts = numbers[:, : len(names)]
    if not settings.share_fields and not marked:
        own = columns_of_one_whole(amounts)
        names, amounts = names[own], amounts[:, own]
    for name in names:
        if name in faults:
            raise LandsightError(faults[name])
    progress.info(f"The histogram is made of the fields {', '.join(names)}.")
    coverage = numbers[:, -1] if coverage_field else np.ones(len(numbers))
    if needs_areas:
        coverage = ratio(coverage, np.concatenate(areas))

    totals = amounts.sum(axis=1)
    is_barely_covered = (totals > 0) & (coverage < settings.min_coverage - _COVERAGE_ROUNDING)
    usable = np.flatnonzero((totals > 0) & ~is_barely_covered)
    left_out = LeftOut(int(np.isnan(totals).sum()), int((totals == 0).sum()), int(is_barely_covered.sum()))
    _warn_of_left_out(left_out, len(usable), settings, progress)
    shares = amounts[usable] / totals[usable, None]
    order = canonical_order(shares)
    positions = usable[order]
    return BlockShares(
        fields=[ShareField(name, settings.aliases.get(name, "")) for name in names],
        shares=shares[order],
        positions=positions,
        types=_type_indices(type_values, settings.truth_field)[positions] if settings.truth_field else None,
        feature_count=len(totals),
        left_out=left_out,
        thumbnail=thumbnail,
    )


def _require_histogram(blocks: Features, names: list[str]) -> None:
    if not 2 <= len(names) <= MAX_CLASSES:
        raise LandsightError(
            f"Block types need 2 to {MAX_CLASSES} fields of class shares or areas, and {blocks.name} has {len(names)}. "
            "Set FIELDS, or run 'Block histograms' first, which writes the share_ fields."
        )


def _coverage_field(blocks: Features, names: list[str], marked: list[str]) -> str:
    """The field that says how much of a block the histogram in `names` describes, or "" if there is none."""
    if set(names) & set(marked):
        return blocks.require_field(COVERAGE_FIELD)
    # Version 0.3.0 wrote only the covered area.
    if not marked and any(map(is_share, names)) and blocks.kind == "polygon":
        return blocks.find_field(COVERED_AREA_FIELD) or ""
    return ""


def _square_metres(geometries: np.ndarray, crs: str) -> np.ndarray:
    areas = shapely.area(geometries)
    has_area = areas > 0
    middles = shapely.bounds(geometries[has_area]).reshape(-1, 2, 2).mean(axis=1)
    areas[has_area] *= square_metres_per_unit(middles, crs)
    return areas


def _warn_of_left_out(left_out: LeftOut, usable_count: int, settings: ReadSettings, progress: Progress) -> None:
    barely_covered = f"{left_out.barely_covered} less than {settings.min_coverage:.0%} covered (MIN_COVERAGE)"
    reasons = f"{left_out.with_null} with a NULL share, {left_out.without_cover} with only zeros, {barely_covered}"
    if not usable_count:
        raise LandsightError(
            f"No block can get a type: {reasons}. Use a land cover that fills the blocks, or lower MIN_COVERAGE."
        )
    if any(left_out):
        progress.warn(f"Blocks kept without a type: {reasons}.")


def _numbers(field_name: str, column: list[Any], faults: dict[str, str]) -> np.ndarray:
    """A field's values as numbers of 0 or more, with NaN for NULL.

    Other values make it all infinite, and are noted in `faults`: the field may turn out to be no part of the histogram.
    """
    fault = ""
    try:
        values = np.array(column, float)
    except (ValueError, TypeError):  # text, as a CSV layer has
        texts = ["" if value is None else str(value).strip() for value in column]
        words = [text for text in texts if text and parse_number(text) is None]
        if words:
            fault = f"'{words[0]}', which is not a number. Check FIELDS"
        values = np.array([parse_number(text) for text in texts], float)
    impossible = values[(values < 0) | np.isinf(values)]
    if len(impossible):
        fault = f"{impossible[0]:g}, which is no share or area. Set such values to NULL"
    if fault:
        faults.setdefault(field_name, f"The field '{field_name}' holds {fault}.")
        values[:] = np.inf
    return values


def _type_indices(values: list[Any], truth_field: str) -> np.ndarray:
    """Each value's index among the sorted types, or NO_TYPE for an empty one."""
    codes = as_codes(values)
    types = in_order(code for code in codes if code is not None)
    if len(types) > MAX_CLASSES:
        raise too_many_values(f"TRUTH_FIELD {truth_field}", MAX_CLASSES)
    index_of: dict[Code | None, int] = {code: index for index, code in enumerate(types)}
    return np.array([index_of.get(code, NO_TYPE) for code in codes], int)
