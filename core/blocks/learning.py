"""Gives every block a type: from a few labelled blocks, or from a saved typology."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..accuracy.matrix import score
from ..arithmetic import cross_table
from ..errors import LandsightError
from ..geo.features import Features
from ..language import tr
from ..legend import Entry
from ..progress import SILENT, Progress
from .classifier import TypeModel, softmax
from .describing import Portraits, TypedBlocks, class_titles
from .dissimilarity import Dissimilarities
from .hsbd import Dendrogram
from .labelled import NO_TYPE, Labels
from .lloyd import own_distances
from .own_fields import is_share
from .shares import BlockShares, ReadSettings, read_shares
from .space import BlockSpace, with_surroundings
from .table_fitting import blocks_for_fitting, fitted_table, require_two_types
from .typology import Typology

FOLDS = 5
# The model's chances are softened by whichever of these fits the held-out labels best.
_TEMPERATURES = (1.0, 1.25, 1.5, 2.0, 3.0, 4.0, 6.0)
_LEAST_CHANCE = 1e-3  # so that one wrong label cannot decide the temperature
_TOWN_SAMPLE = 5000  # blocks from which the types' shares are estimated
_READING_PART = 0.4


@dataclass(frozen=True)
class LearnSettings:
    """What to learn from."""

    type_field: str
    neighbours: bool = False
    outline: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Classification:
    """The typed blocks, and all that the report says about them."""

    typology: Typology
    typed: TypedBlocks
    confidence: np.ndarray  # for each of the typed blocks
    label_counts: np.ndarray | None = None  # for each type; None where a saved typology was applied
    held_out: np.ndarray | None = None  # (types given, labels) from cross-validation; None with too few labels

    @property
    def kappa(self) -> float | None:
        """The cross-validated kappa, if there is one."""
        return None if self.held_out is None else score(self.held_out).kappa


@dataclass(frozen=True)
class _Fit:
    table: Dissimilarities
    space: BlockSpace
    model: TypeModel


def learn_types(
    layer: Features, reading: ReadSettings, settings: LearnSettings, progress: Progress = SILENT
) -> Classification:
    """Learns the types from the labelled blocks, and gives them to the others."""
    _require_geometry(layer, settings.neighbours, settings.outline)
    with_outlines = settings.neighbours or settings.outline
    reading = replace(reading, label_fields=[settings.type_field], with_outlines=with_outlines)
    # No name here holds the blocks, so that their memory is freed once they are arranged.
    return learn_from(
        read_shares(layer, reading, progress.part(0, _READING_PART)), settings, progress.part(_READING_PART, 1)
    )


def learn_from(blocks: BlockShares, settings: LearnSettings, progress: Progress = SILENT) -> Classification:
    """Does the work of `learn_types` on blocks that have been read."""
    blocks = blocks.by_field_name()
    labels = blocks.labels[settings.type_field]
    require_two_types(labels)
    if settings.neighbours:
        blocks = with_surroundings(blocks)
    rng = np.random.default_rng(settings.seed)
    town = blocks.taken(rng.permutation(len(labels.types))[:_TOWN_SAMPLE])
    examples = blocks.taken(labels.labelled)

    fit = _fit(examples, town, settings, progress)
    progress.info(tr("Dissimilarities: {source}.", source=fit.table.source))
    type_shares = softmax(fit.model.log_chances(fit.space.points(town))).mean(axis=0)
    held_out, temperature = _cross_validate(examples, town, type_shares, settings, rng, progress.part(0, 0.5))
    model = replace(fit.model, temperature=temperature)

    titles = class_titles(blocks.fields, fit.table)
    of_examples = Portraits.of(examples, titles, labels.types[labels.labelled], len(labels.names))
    named = zip(labels.names, of_examples.colours(model.centres), strict=True)
    entries = [Entry(value, name, colour) for value, (name, colour) in enumerate(named, start=1)]
    typology = Typology(entries, blocks.fields, fit.table, fit.space, model)
    result = _classify(blocks, typology, titles, progress.part(0.5, 1), given=labels.types)
    return replace(result, label_counts=of_examples.sizes, held_out=held_out)


def apply_typology(
    layer: Features, reading: ReadSettings, typology: Typology, progress: Progress = SILENT
) -> Classification:
    """Gives the blocks the types of a saved typology."""
    space = typology.space
    _require_geometry(layer, space.neighbours, space.outline)
    reading = replace(reading, form=space.form, with_outlines=space.neighbours or space.outline)
    own_fields = [each.name for each in typology.classes]
    if not reading.share_fields and not any(map(is_share, own_fields)):
        # The typology was made with FIELDS, and the same fields are meant here.
        reading = replace(reading, share_fields=[name for name in map(layer.find_field, own_fields) if name])
    blocks = typology.matched(read_shares(layer, reading, progress.part(0, _READING_PART)), layer.name)
    if space.neighbours:
        blocks = with_surroundings(blocks)
    titles = [saved.class_name or own.title for saved, own in zip(typology.classes, blocks.fields, strict=True)]
    return _classify(blocks, typology, titles, progress.part(_READING_PART, 1))


def _require_geometry(layer: Features, neighbours: bool, outline: bool) -> None:
    if neighbours and layer.kind == "table":
        raise LandsightError(
            tr("NEIGHBOURS needs to know where the blocks lie, but {layer} has no geometry.", layer=layer.name)
        )
    if outline and (layer.kind != "polygon" or not layer.crs):
        raise LandsightError(
            tr("OUTLINE needs polygons with a coordinate reference system, which {layer} lacks.", layer=layer.name)
        )


def _classify(
    blocks: BlockShares, typology: Typology, titles: list[str], progress: Progress, given: np.ndarray | None = None
) -> Classification:
    points = typology.space.points(blocks)
    types, confidence = typology.assign(points, progress, given)
    legend = typology.legend()
    sums = np.column_stack([np.bincount(types, column, len(legend)) for column in points.T])
    means = sums / np.bincount(types, minlength=len(legend)).clip(min=1)[:, None]
    portraits = Portraits.of(blocks, titles, types, len(legend))
    typed = TypedBlocks(blocks, types, legend, portraits, typicality=-own_distances(points, types, means))
    return Classification(typology, typed, confidence)


def _fit(examples: BlockShares, town: BlockShares, settings: LearnSettings, progress: Progress) -> _Fit:
    """Fits the table, and then the model, to blocks that all have a label."""
    labels = examples.labels[settings.type_field]
    chosen = blocks_for_fitting(labels, settings.seed)
    table = fitted_table(examples.fields, examples.shares[chosen], labels.types[chosen], "root", progress)
    members, weights = Dendrogram.of(table.matrix).groups(range(len(examples.fields)))
    space = BlockSpace(
        members,
        weights,
        roots=True,
        form=tuple(examples.form),
        neighbours=settings.neighbours,
        outline=settings.outline,
    ).with_usual(town)
    return _Fit(table, space, TypeModel.fit(space.points(examples), labels.types, space.points(town)))


def _cross_validate(
    examples: BlockShares,
    town: BlockShares,
    type_shares: np.ndarray,
    settings: LearnSettings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[np.ndarray | None, float]:
    """Types each labelled block by a table and a model that have not seen it.

    It gives the error matrix, or None if there are too few labels, and the temperature that makes the chances honest
    in a town that has these `type_shares`.
    """
    labels = examples.labels[settings.type_field]
    folds = _folds(labels, rng)
    tested = np.flatnonzero(folds != NO_TYPE)
    if len(np.unique(labels.types[tested])) < 2:
        progress.warn(tr("There is no score, because that takes two types with at least two labelled blocks each."))
        return None, 1.0
    type_count = len(labels.names)
    log_chances = np.zeros((len(folds), type_count))
    for fold in np.unique(folds[tested]):
        fit = _fit(examples.taken(np.flatnonzero(folds != fold)), town, settings, progress)
        held_out = np.flatnonzero(folds == fold)
        log_chances[held_out] = fit.model.log_chances(fit.space.points(examples.taken(held_out)))
        progress.report((fold + 1) / FOLDS)
    log_chances, types = log_chances[tested], labels.types[tested]
    weights = type_shares[types] / np.bincount(types)[types]

    def fit_to_labels(temperature: float) -> float:
        chances = softmax(log_chances / temperature)[np.arange(len(types)), types]
        return float(np.log(chances + _LEAST_CHANCE) @ weights)

    matrix = cross_table(log_chances.argmax(axis=1), types, (type_count, type_count))
    return matrix, max(_TEMPERATURES, key=fit_to_labels)


def _folds(labels: Labels, rng: np.random.Generator) -> np.ndarray:
    """Deals the blocks of each type out to the folds. The only block of a type is never held out, and gets NO_TYPE."""
    shuffled = rng.permutation(len(labels.types))
    by_type = shuffled[np.argsort(labels.types[shuffled], kind="stable")]
    folds = np.empty(len(by_type), int)
    folds[by_type] = np.arange(len(by_type)) % FOLDS
    folds[np.bincount(labels.types)[labels.types] == 1] = NO_TYPE
    return folds
