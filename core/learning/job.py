"""One round of learning: from an image and a few labels to a model, its score, its doubts and its map."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..accuracy.labelled_points import LabelledPoints, read_points
from ..errors import LandsightError
from ..geo.features import Features
from ..geo.grid import Grid
from ..geo.labelled_ground import learnt_ground
from ..inference.description import Description
from ..inference.job import segment
from ..inference.predictor import ModelSettings, inference_worker
from ..labels.classmap import UNMATCHED, ClassMap, listed, warn_of_unmatched
from ..labels.matching import Codes, class_label, for_learning, pairing_sentence
from ..labels.reference import open_reference
from ..language import tr
from ..legend import Legend, complete, for_new_map
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..rasters.writing import class_storage
from ..runtime.service import Service
from ..training.bands import choose_channels
from .doubts import Doubts, find_doubts
from .examples import Drawn, Examples, Labels, draw_examples
from .fitting import fit_head
from .head import Head
from .labelled import Labelled
from .messages import WriteModel
from .validation import Validation, cross_validate, is_network_worth_it
from .views import Measured, View, network_view, plain_view

MAX_LEARNT_CLASSES = 64
# Small tiles stay in the processor's cache. The network's are larger, because its halo is wide.
_PLAIN_TILE, _NETWORK_TILE = 256, 512


@dataclass(frozen=True)
class Lesson:
    """What to learn from."""

    image: Raster  # If it is cut to an extent, only that is mapped, but labels anywhere on the whole image count.
    reference: Raster | Features
    field: str = ""
    class_map: ClassMap | None = None
    bands: tuple[int, ...] = ()  # counted from 1; empty for all
    part: str = "all"  # of the checkerboard over `image`
    only_forest_types: bool = False  # see `for_learning`
    seed: int = 0


@dataclass(frozen=True)
class Learnt:
    """What a round found. The arrays have a value for each class of the description."""

    description: Description
    bands: tuple[int, ...]
    uses_network: bool
    validation: Validation
    rival: Validation | None  # of the view that was not chosen, if there were two
    polygons: np.ndarray
    pixels: np.ndarray
    shares: np.ndarray  # of the map, from a sample
    doubts: Doubts  # on `grid`
    grid: Grid  # of the whole image
    notes: list[str]


def learn(lesson: Lesson, model: Path, output: Path, progress: Progress = SILENT) -> Learnt:
    """Writes a model to `model`, and the map that it makes of the image to `output`."""
    whole = lesson.image.uncut()
    channels = choose_channels([whole], lesson.bands, start=None)
    with inference_worker() as mapper:
        with Service("learning.worker", "ONNX Runtime", packages=("onnxruntime",)) as service:
            drawn, legend, notes = _read_labels(lesson, progress.part(0, 0.1))
            # The worker that will make the map starts while the head is fitted. If it cannot, `segment` says why.
            with ThreadPoolExecutor(1) as meanwhile:
                meanwhile.submit(mapper.start, progress.quiet())
                views = [view(whole, channels, service, progress) for view in (plain_view, network_view)]
                learnt = _fit(lesson, [view for view in views if view], drawn, legend, model, progress.part(0.1, 0.4))
        learnt = replace(learnt, notes=notes + learnt.notes)
        for note in learnt.notes:
            progress.info(note)
        settings = ModelSettings(model, learnt.bands, device="cpu", fast=False)
        tile = _NETWORK_TILE if learnt.uses_network else _PLAIN_TILE
        segment(lesson.image, settings, output, tile=tile, progress=progress.part(0.4, 1), worker=mapper)
    return learnt


def _read_labels(lesson: Lesson, progress: Progress) -> tuple[Drawn, Legend, list[str]]:
    """The examples on the grid of the whole image, the legend of their classes, and notes on how they were read."""
    # The checkerboard lies over the ground that is mapped, where the map will be scored.
    image = lesson.image.uncut() if lesson.part == "all" else lesson.image
    labels, codes = _open_labels(lesson.reference, image, lesson.field, progress.part(0, 0.5))
    class_map = for_learning(codes, lesson.class_map, lesson.only_forest_types)
    warn_of_unmatched(class_map.codes_giving(UNMATCHED, codes.values), progress)
    classes = sorted(class_map.classes_of(codes.values))
    if len(classes) > MAX_LEARNT_CLASSES:
        raise LandsightError(
            tr(
                "The labels have {count} classes; the limit is {max_learnt_classes}. Check that FIELD holds classes, "
                "or group them with a CLASS_MAP.",
                count=len(classes),
                max_learnt_classes=MAX_LEARNT_CLASSES,
            )
        )
    legend = complete(classes, for_new_map(classes, class_map.legend))
    _require_two_classes(classes, legend)
    class_storage(legend)  # Refuses class values that no map could hold.

    drawn = draw_examples(labels, image.grid, class_map, lesson.part, lesson.seed, progress.part(0.5, 1))
    examples = drawn.examples
    examples = replace(examples, rows=examples.rows + image.origin[0], columns=examples.columns + image.origin[1])
    notes = [pairing_sentence(codes, class_map), *labels.notes]
    if drawn.conflicts:
        notes.append(tr("Pixels left out because labels of two classes overlap there: {count}.", count=drawn.conflicts))
    if not drawn.is_complete:
        notes.append(tr("The labels cover much ground, so a sample of every class was used."))
    return replace(drawn, examples=examples), legend, notes


def _open_labels(source: Raster | Features, image: Raster, field: str, progress: Progress) -> tuple[Labels, Codes]:
    if isinstance(source, Features) and source.kind == "point":
        points: LabelledPoints = read_points(source, image, field, progress)
        return points, points.codes
    reference = open_reference(source, image, field, progress)
    return reference, reference.codes(progress)


def _require_two_classes(classes: Sequence[int], legend: Legend) -> None:
    if len(classes) < 2:
        found = listed([class_label(value, legend) for value in classes])
        raise LandsightError(
            tr(
                "Learning needs labels of two classes or more on valid image pixels, but found: {found}. Label some "
                "of the other ground too, and check FIELD and CLASS_MAP.",
                found=found,
            )
        )


@dataclass(frozen=True)
class _Trial:
    """One view, with the features that it gives and how well they do."""

    view: View
    labelled: Labelled
    scene: Measured
    validation: Validation


def _fit(lesson: Lesson, views: list[View], drawn: Drawn, legend: Legend, model: Path, progress: Progress) -> Learnt:
    """Chooses the view, fits its head to all the labels, and writes the model."""
    examples = drawn.examples
    measured = [view.at(examples.rows, examples.columns, progress.quiet()) for view in views]
    is_valid = np.logical_and.reduce([each.valid for each in measured])
    examples = examples.only(is_valid)
    values, classes = np.unique(examples.classes, return_inverse=True)
    _require_two_classes(values.tolist(), legend)
    if lost := [class_label(value, legend) for value in legend if value not in values]:
        progress.warn(
            tr(
                "No label lies on a valid pixel of the image for: {lost}. The map lacks these classes.",
                lost=listed(lost),
            )
        )
    legend = {value: legend[value] for value in values.tolist()}

    trials = []
    for number, (view, each) in enumerate(zip(views, measured, strict=True)):
        progress.report((number + 1) / (len(views) + 1))
        labelled = Labelled(each.features[is_valid], classes, examples.polygons, examples.areas)
        trials.append(_try(view, labelled, lesson.seed, progress.quiet()))
    polygons = np.bincount(classes[np.unique(examples.polygons, return_index=True)[1]])
    scores = [trial.validation for trial in trials]
    uses_network = len(scores) > 1 and is_network_worth_it(scores[1], scores[0], int(polygons.sum()))
    best = trials.pop() if uses_network else trials.pop(0)

    view = best.view
    head = _fitter(view, best.scene, lesson.seed)(best.labelled)
    ground = learnt_ground(drawn.masks, earlier=view.description.learnt_ground)
    description = replace(view.description, classes=legend, learnt_ground=ground)
    view.service.call(WriteModel(view.recipe, head, description, model), progress)

    image = lesson.image
    scene = best.scene
    if image.uncut() is not image:
        scene = view.across(image.in_file(image.grid.whole), np.random.default_rng(lesson.seed), progress.quiet())
    mapped = np.bincount(head.scores(scene.features).argmax(1), minlength=len(legend))
    unlabelled = scene.only(~_is_near(scene, examples))
    return Learnt(
        description=description,
        bands=view.imagery.bands,
        uses_network=uses_network,
        validation=best.validation,
        rival=trials[0].validation if trials else None,
        polygons=polygons,
        pixels=np.bincount(classes, examples.areas),
        shares=mapped / max(float(mapped.sum()), 1),
        doubts=find_doubts(head, view.layout, unlabelled.features, unlabelled.rows, unlabelled.columns),
        grid=view.imagery.raster.grid,
        notes=_notes(best.validation, legend, uses_network),
    )


def _try(view: View, labelled: Labelled, seed: int, progress: Progress) -> _Trial:
    scene = view.across(view.imagery.raster.grid.whole, np.random.default_rng(seed), progress)
    return _Trial(view, labelled, scene, cross_validate(labelled, _fitter(view, scene, seed), seed, progress))


def _fitter(view: View, scene: Measured, seed: int) -> Callable[[Labelled], Head]:
    def fit(labelled: Labelled) -> Head:
        # Valid pixels may be so rare that the sample of the scene has missed them all.
        features = scene.features if len(scene.features) else labelled.features
        return fit_head(labelled, features, view.layout, by_colour=not view.recipe.network, seed=seed)

    return fit


def _is_near(scene: Measured, examples: Examples) -> np.ndarray:
    """Which pixels of the scene lie in the box round the examples of a polygon, and so need no label."""
    is_near = np.zeros(len(scene.rows), bool)
    starts = np.flatnonzero(np.diff(examples.polygons, prepend=-1))
    for rows, columns in zip(np.split(examples.rows, starts[1:]), np.split(examples.columns, starts[1:]), strict=True):
        in_rows = (scene.rows >= rows.min()) & (scene.rows <= rows.max())
        is_near |= in_rows & (scene.columns >= columns.min()) & (scene.columns <= columns.max())
    return is_near


def _notes(validation: Validation, legend: Legend, uses_network: bool) -> list[str]:
    if uses_network:
        notes = [tr("The model uses the bands, their texture, and the features of the shipped network.")]
    else:
        notes = [tr("The model uses the bands and their texture.")]
    if not math.isnan(validation.mean_iou):
        notes.append(tr("Mean IoU on labels that were left out in turn: {score}.", score=f"{validation.mean_iou:.3f}"))
    untested = [entry.name for entry, tested in zip(legend.values(), validation.is_tested, strict=True) if not tested]
    if untested:
        notes.append(tr("These classes need a second label to get a score: {classes}.", classes=", ".join(untested)))
    return notes
