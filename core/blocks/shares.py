"""Reads what the classifiers need from a layer of blocks: their histograms, their known types and where they lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import ratio
from ..errors import LandsightError
from ..geo.features import Features
from ..labels.tables import parse_number
from ..language import tr
from ..legend import MAX_CLASSES
from ..progress import Progress
from .dissimilarity import ShareField
from .form_fields import BUILT_FIELD, FORM_HISTOGRAMS, HEIGHT, FormHistogram
from .kmeans import canonical_order
from .labelled import Labels
from .options import DEFAULT_MIN_COVERAGE
from .outlines import Sketches, measure_outlines
from .own_fields import COVERAGE_FIELD, COVERED_AREA_FIELD, columns_of_one_whole, is_share, marked_shares

# A block that is covered to exactly the minimum must not fall below it by rounding.
_COVERAGE_ROUNDING = 1e-6
# A field of coverage with a larger value than this holds percentages.
_MOST_AS_A_FRACTION = 1.5
# The columns of `measure_outlines`.
MIDDLE, SQUARE_METRES, COMPACTNESS = slice(0, 2), 2, 3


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
    coverage_field: str = ""  # of fractions or percentages; without one, that of 'Block histograms' is used
    form: Sequence[FormHistogram] = FORM_HISTOGRAMS  # those of them that the layer has are read
    label_fields: Sequence[str] = ()  # that hold types
    with_outlines: bool = False
    with_sketches: bool = False  # for a report


@dataclass(frozen=True)
class BlockShares:
    """The blocks that can get a type. Each array has a row for each of them."""

    fields: list[ShareField]
    shares: np.ndarray  # a column for each field; each row adds up to 1
    form: dict[FormHistogram, np.ndarray]  # a row adds up to 1; it is 0 without buildings, and NaN without heights
    outlines: np.ndarray | None  # as `measure_outlines` gives them
    labels: dict[str, Labels]  # by the names in `label_fields`
    positions: np.ndarray  # among the layer's features
    feature_count: int
    left_out: LeftOut
    sketches: Sketches | None
    surroundings: np.ndarray | None = None  # the mean shares of the nearest blocks; add them after arranging

    def arranged(self, columns: Sequence[int]) -> BlockShares:
        """The fields in the order of `columns`, and the blocks in an order that depends on their values alone."""
        shares = self.shares[:, columns]
        order = canonical_order(shares, *self.form.values())
        return replace(self, fields=[self.fields[column] for column in columns], shares=shares).taken(order)

    def by_field_name(self) -> BlockShares:
        """The blocks arranged with their fields in alphabetical order, so that the order of FIELDS changes nothing."""
        names = [each.name.lower() for each in self.fields]
        return self.arranged(sorted(range(len(names)), key=names.__getitem__))

    def taken(self, chosen: np.ndarray) -> BlockShares:
        """The blocks with these indices."""
        return replace(
            self,
            shares=self.shares[chosen],
            form={histogram: bins[chosen] for histogram, bins in self.form.items()},
            outlines=None if self.outlines is None else self.outlines[chosen],
            surroundings=None if self.surroundings is None else self.surroundings[chosen],
            labels={name: labels.taken(chosen) for name, labels in self.labels.items()},
            positions=self.positions[chosen],
        )

    def for_every_feature(self, values: np.ndarray, missing: float) -> np.ndarray:
        """Puts a value for each of these blocks into the layer's order, with `missing` for the features left out."""
        column = np.full(self.feature_count, missing, values.dtype)
        column[self.positions] = values
        return column


@dataclass(frozen=True)
class _Columns:
    """The values of all the features, as they were read."""

    numbers: dict[str, np.ndarray]  # by the field's name
    faults: dict[str, str]  # the error for each field that holds something other than shares
    labels: dict[str, Labels]
    outlines: np.ndarray | None

    def stacked(self, names: Sequence[str]) -> np.ndarray:
        """The (features, names) values."""
        return np.column_stack([self.numbers[name] for name in names])

    def require_shares(self, names: Sequence[str]) -> None:
        for name in names:
            if name in self.faults:
                raise LandsightError(self.faults[name])


def read_shares(blocks: Features, settings: ReadSettings, progress: Progress) -> BlockShares:
    """Reads the blocks in one pass, and warns of those that cannot get a type."""
    form_fields = {histogram: names for histogram in settings.form if (names := _fields_of(histogram, blocks))}
    marked = marked_shares(blocks.field_names)
    candidates = _candidate_fields(blocks, settings, marked)
    coverage_field = _coverage_field(blocks, candidates, marked)
    if settings.coverage_field:
        coverage_field = blocks.require_field(settings.coverage_field)
    needs_areas = coverage_field.lower() == COVERED_AREA_FIELD
    bin_names = [name for names in form_fields.values() for name in names]
    sketches = Sketches(blocks) if settings.with_sketches else None
    number_fields = [name for name in (*candidates, *bin_names, coverage_field) if name]
    columns = _read(blocks, number_fields, settings, settings.with_outlines or needs_areas, sketches, progress)

    columns.require_shares([*bin_names, coverage_field])
    form = {histogram: _normalised(columns.stacked(names)) for histogram, names in form_fields.items()}
    fields, amounts = _cover(columns, candidates, settings, is_certain=bool(settings.share_fields or marked))
    coverage = columns.numbers[coverage_field] if coverage_field else np.ones(len(amounts))
    if needs_areas and columns.outlines is not None:
        coverage = ratio(coverage, columns.outlines[:, SQUARE_METRES])
    elif (coverage > _MOST_AS_A_FRACTION).any():
        coverage = coverage / 100
    columns.numbers.clear()  # A million blocks take much memory.
    progress.info(tr("The histogram is made of the fields {fields}.", fields=", ".join(each.name for each in fields)))
    if form:
        progress.info(tr("Building form: {form}.", form=", ".join(histogram.title for histogram in form)))

    totals = amounts.sum(axis=1)
    for histogram, bins in form.items():
        if histogram != HEIGHT:  # which is often known for only some of a town
            totals[np.isnan(bins[:, 0])] = np.nan
    is_barely_covered = (totals > 0) & (coverage < settings.min_coverage - _COVERAGE_ROUNDING)
    usable = np.flatnonzero((totals > 0) & ~is_barely_covered)
    left_out = LeftOut(int(np.isnan(totals).sum()), int((totals == 0).sum()), int(is_barely_covered.sum()))
    _warn_of_left_out(left_out, len(usable), settings, progress)
    everything = BlockShares(
        fields=fields,
        shares=_normalised(amounts),
        form=form,
        outlines=columns.outlines,
        labels=columns.labels,
        positions=np.arange(len(totals)),
        feature_count=len(totals),
        left_out=left_out,
        sketches=sketches,
    )
    kept = everything.taken(usable)
    for name, labels in kept.labels.items():
        if lost := [each for each in everything.labels[name].names if each not in labels.names]:
            progress.warn(
                tr(
                    "These types of {name} occur only in blocks that were left out: {lost}.",
                    name=name,
                    lost=", ".join(lost),
                )
            )
    return kept


def _fields_of(histogram: FormHistogram, blocks: Features) -> list[str]:
    """The layer's fields for the bins of a histogram, or none unless it has them all."""
    found = [name for name in map(blocks.find_field, histogram.field_names) if name]
    return found if len(found) == len(histogram.field_names) else []


def _candidate_fields(blocks: Features, settings: ReadSettings, marked: list[str]) -> list[str]:
    """The fields that may hold the cover. Blocks that have only building form give their built share."""
    form_names = {name for histogram in FORM_HISTOGRAMS for name in _fields_of(histogram, blocks)}
    chosen = [name for name in settings.share_fields if name not in form_names]
    names = chosen or marked or list(filter(is_share, blocks.field_names))
    built = blocks.find_field(BUILT_FIELD)
    if built and (names == [built] or (len(names) < 2 and not chosen)):
        return [built]
    if not 2 <= len(names) <= MAX_CLASSES:
        raise LandsightError(
            tr(
                "Block types need 2 to {max_classes} fields of class shares or areas, and {blocks} has {count}. Set "
                "FIELDS, or run 'Block histograms' first, which writes the share_ fields.",
                max_classes=MAX_CLASSES,
                blocks=blocks.name,
                count=len(names),
            )
        )
    return names


def _read(
    blocks: Features,
    number_fields: list[str],
    settings: ReadSettings,
    with_outlines: bool,
    sketches: Sketches | None,
    progress: Progress,
) -> _Columns:
    label_fields = {name: blocks.require_field(name) for name in settings.label_fields}
    id_field = sketches.id_field if sketches else ""
    wanted = list(dict.fromkeys(name for name in (*number_fields, *label_fields.values(), id_field) if name))
    parts = {name: [np.empty(0)] for name in number_fields}
    faults: dict[str, str] = {}
    label_values: dict[str, list[Any]] = {name: [] for name in label_fields}
    outlines = [measure_outlines(np.empty(0, object), blocks)]
    for batch in blocks.batches(wanted, progress=progress, geometry=with_outlines or sketches is not None):
        values = dict(zip(wanted, batch.columns, strict=True))
        for name in parts:
            parts[name].append(_numbers(name, values[name], faults))
        for name, spelling in label_fields.items():
            label_values[name] += values[spelling]
        if with_outlines:
            outlines.append(measure_outlines(batch.geometries, blocks))
        if sketches:
            sketches.add(batch.geometries, values.get(id_field))
    return _Columns(
        numbers={name: np.concatenate(parts.pop(name)) for name in list(parts)},
        faults=faults,
        labels={name: Labels.of(name, values) for name, values in label_values.items()},
        outlines=np.concatenate(outlines) if with_outlines else None,
    )


def _cover(
    columns: _Columns, names: list[str], settings: ReadSettings, is_certain: bool
) -> tuple[list[ShareField], np.ndarray]:
    """The fields of the cover among the candidates `names`, and their (features, fields) shares or areas."""
    amounts = columns.stacked(names)
    if not is_certain:
        own = columns_of_one_whole(amounts)
        names, amounts = names[own], amounts[:, own]
    columns.require_shares(names)
    if len(names) == 1:
        # In English, because a typology is matched by these names.
        fields = [ShareField(BUILT_FIELD, "Buildings"), ShareField("open_frac", "Open ground")]
        return fields, np.column_stack([amounts, (1 - amounts).clip(min=0)])
    return [ShareField(name, settings.aliases.get(name, "")) for name in names], amounts


def _normalised(amounts: np.ndarray) -> np.ndarray:
    """Divides each row by its sum, in place. Zeros stay, and one NaN spreads over its row."""
    totals = amounts.sum(axis=1, keepdims=True)
    amounts /= np.where(totals == 0, 1, totals)
    return amounts


def _coverage_field(blocks: Features, names: list[str], marked: list[str]) -> str:
    """The field that says how much of a block the histogram in `names` describes, or "" if there is none."""
    if set(names) & set(marked):
        return blocks.require_field(COVERAGE_FIELD)
    # Version 0.3.0 wrote only the covered area.
    if not marked and any(map(is_share, names)) and blocks.kind == "polygon":
        return blocks.find_field(COVERED_AREA_FIELD) or ""
    return ""


def _warn_of_left_out(left_out: LeftOut, usable_count: int, settings: ReadSettings, progress: Progress) -> None:
    barely_covered = tr(
        "{barely_covered} less than {min_coverage:.0%} covered (MIN_COVERAGE)",
        barely_covered=left_out.barely_covered,
        min_coverage=settings.min_coverage,
    )
    reasons = tr(
        "{with_null} with a NULL share, {without_cover} with only zeros, {barely_covered}",
        with_null=left_out.with_null,
        without_cover=left_out.without_cover,
        barely_covered=barely_covered,
    )
    if not usable_count:
        raise LandsightError(
            tr(
                "No block can get a type: {reasons}. Use a land cover that fills the blocks, or lower MIN_COVERAGE.",
                reasons=reasons,
            )
        )
    if any(left_out):
        progress.warn(tr("Blocks kept without a type: {reasons}.", reasons=reasons))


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
            fault = tr("'{word}', which is not a number. Check FIELDS", word=words[0])
        values = np.array([parse_number(text) for text in texts], float)
    impossible = values[(values < 0) | np.isinf(values)]
    if len(impossible):
        fault = tr("{value:g}, which is no share or area. Set such values to NULL", value=impossible[0])
    if fault:
        faults.setdefault(field_name, tr("The field '{field}' holds {fault}.", field=field_name, fault=fault))
        values[:] = np.inf
    return values
