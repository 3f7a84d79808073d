"""Brings images and references to one pixel size, band order and list of classes, and has them cut into patches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.ground import pixel_size
from ..inference.band_choice import choose_bands, data_bands
from ..inference.description import Description
from ..inference.imagery import Imagery, grid_at, require_fine_enough
from ..inference.radiometry import levels_for
from ..labels.classmap import UNMATCHED, ClassMap, listed, warn_of_unmatched
from ..labels.matching import Codes, for_learning
from ..labels.reference import Reference, open_reference
from ..labels.window_labels import NoOverlap
from ..legend import VEGETATION, Legend, complete, for_new_map
from ..progress import Progress
from ..rasters.bands import band_names, require_bands
from ..rasters.raster import Raster
from ..rasters.writing import class_storage
from .cutting import Scene, cut_patches
from .recipe import MAX_TRAINED_CLASSES
from .stretch import training_stretch

# For each image: the references that overlap it, by their position in `Sources.references`.
_Aligned = list[dict[int, Reference]]


@dataclass(frozen=True)
class Sources:
    """What to learn from. Any reference may label any image."""

    images: Sequence[Raster]
    references: Sequence[Raster | Features]
    field: str = ""  # holds the codes of vector references
    class_map: ClassMap | None = None
    bands: tuple[int, ...] = ()  # numbered from 1, in the model's order
    pixel_size: float | None = None  # metres


def write_patches(
    sources: Sources, start: Description | None, folder: Path, progress: Progress
) -> tuple[Description, list[str]]:
    """Writes labelled 8-bit patches to `folder`. `start` describes the model to fine-tune, if there is one.

    Returns the description of a model for these patches, and notes for the report.
    """
    bands_by_image, names = _bands(sources, start)
    size = _pixel_size(sources, start)
    for image in sources.images:
        require_fine_enough(image, size, "Leave PIXEL_SIZE unset, or leave that image out.")
    aligned = _align_references(sources, size, progress.part(0, 0.3))
    class_maps, classes, notes = _class_maps(sources, aligned, progress.part(0.3, 0.4))
    stretch = training_stretch(list(zip(sources.images, bands_by_image, strict=True)), names, start, progress)

    scenes = []
    for image, bands, references in zip(sources.images, bands_by_image, aligned, strict=True):
        levels = levels_for(image, bands, stretch, progress, names)
        if levels:
            notes.append(levels.rule)
        if references:
            imagery = Imagery(image, bands, grid_at(image, size), levels, "uint8", zero_is_empty=stretch.black_is_empty)
            _, fill = imagery.sample(8, 128, progress)  # A few small chips give the value that stands in for nodata.
            with_class_maps = [(reference, class_maps[index]) for index, reference in references.items()]
            scenes.append(Scene(replace(imagery, fill=fill), with_class_maps))
    counts = cut_patches(scenes, classes, folder, progress.part(0.4, 1))
    _require_two_classes(classes, counts)

    legend = _legend(classes, class_maps.values())
    distinct_notes = list(dict.fromkeys(notes))
    for note in distinct_notes:
        progress.info(note)
    return Description(bands=names, pixel_size=size, classes=legend, stretch=stretch), distinct_notes


def _bands(sources: Sources, start: Description | None) -> tuple[list[tuple[int, ...]], tuple[str, ...]]:
    """Each image's bands, and their names. Without BANDS, the first image or the starting model sets the order."""
    first = sources.images[0]
    if start is not None:
        # Unnamed bands of the right number are taken as they come.
        as_they_come = not sources.bands and len(first.bands) == len(start.bands) and not any(band_names(first))
        if not as_they_come:
            chosen = [choose_bands(image, sources.bands, start.bands, len(start.bands)) for image in sources.images]
            return chosen, start.bands
    order = sources.bands or tuple(data_bands(first))
    require_bands(first, order)
    names = tuple(band_names(first)[band - 1] for band in order)
    others = [choose_bands(image, sources.bands, names, len(order)) for image in sources.images[1:]]
    return [order, *others], names


def _pixel_size(sources: Sources, start: Description | None) -> float | None:
    """The model's pixel size in metres, or None if the user gave none and no image has a CRS."""
    if sources.pixel_size:
        return sources.pixel_size
    sides_by_image = [pixel_size(image.grid) for image in sources.images]
    sizes = [float(np.sqrt(np.prod(sides))) for sides in sides_by_image if sides]
    if not sizes:
        return None
    # The coarsest image sets the size: averaging down is faithful, enlarging is not.
    size = max(sizes)
    if start and start.pixel_size:
        # A model to fine-tune keeps its own size for finer images.
        size = max(size, start.pixel_size)
    return float(f"{size:.4g}")


def _align_references(sources: Sources, size: float | None, progress: Progress) -> _Aligned:
    """Opens each reference on the grid of each image that it overlaps."""
    aligned: _Aligned = []
    misses: list[NoOverlap] = []
    for number, image in enumerate(sources.images, 1):
        target = replace(image, grid=grid_at(image, size))
        overlapping = {}
        for index, source in enumerate(sources.references):
            try:
                overlapping[index] = open_reference(source, target, sources.field, progress.quiet())
            except NoOverlap as error:
                misses.append(error)
        aligned.append(overlapping)
        progress.report(number / len(sources.images))
    if not any(aligned):
        raise LandsightError(f"No reference overlaps any image. For one: {misses[0]}")
    _warn_of_unused(sources, aligned, progress)
    return aligned


def _warn_of_unused(sources: Sources, aligned: _Aligned, progress: Progress) -> None:
    used = {index for references in aligned for index in references}
    unused = [image.name for image, references in zip(sources.images, aligned, strict=True) if not references]
    unused += [source.name for index, source in enumerate(sources.references) if index not in used]
    if unused:
        progress.warn(f"Not used, because no layer of the other list overlaps them: {', '.join(unused)}.")


def _class_maps(
    sources: Sources, aligned: _Aligned, progress: Progress
) -> tuple[dict[int, ClassMap], list[int], list[str]]:
    """Settles how codes become classes, in the same way for all references.

    Returns the class map of each reference by its position, the class values in rising order, and notes.
    """
    # The codes are pooled by EGIS level. The level None holds those of all other references.
    pooled: dict[int | None, Codes] = {}
    level_of_reference = {}
    notes: list[str] = []
    for references in aligned:
        for index, reference in references.items():
            codes = reference.codes(progress)
            so_far = pooled.get(codes.egis_level, codes)
            pooled[codes.egis_level] = replace(
                codes, values=codes.values | so_far.values, legend=so_far.legend | codes.legend
            )
            level_of_reference[index] = codes.egis_level
            notes += reference.notes

    by_level = {}
    classes: set[int] = set()
    unmatched = []
    for level, codes in pooled.items():
        class_map = by_level[level] = for_learning(codes, sources.class_map)
        classes.update(class_map.classes_of(codes.values))
        unmatched.extend(class_map.codes_giving(UNMATCHED, codes.values))
        notes.append(class_map.description)
    if len(classes) > MAX_TRAINED_CLASSES:
        raise LandsightError(
            f"The labels have {len(classes)} classes; the limit is {MAX_TRAINED_CLASSES}. Group them with a CLASS_MAP."
        )
    egis_and_others = len(pooled) > 1 and None in pooled
    if egis_and_others and sources.class_map is None and not classes <= VEGETATION.keys():
        raise LandsightError("Some references are EGIS and others have codes of their own. Give one CLASS_MAP for all.")
    warn_of_unmatched(unmatched, progress)
    return {index: by_level[level] for index, level in level_of_reference.items()}, sorted(classes), notes


def _require_two_classes(classes: list[int], counts: np.ndarray) -> None:
    present = [value for value, count in zip(classes, counts, strict=True) if count]
    if len(present) < 2:
        raise LandsightError(
            f"Training needs two classes or more on valid image pixels, but the labels have: {listed(present)}. "
            "Check FIELD and CLASS_MAP, and label some of the background too."
        )


def _legend(classes: list[int], class_maps: Iterable[ClassMap]) -> Legend:
    """The model's classes, with the names and colours that the class maps give them."""
    given: Legend = {}
    for class_map in class_maps:
        given |= class_map.legend
    legend = complete(classes, for_new_map(classes, given))
    class_storage(legend)  # Refuses, before any training, class values that no map could hold.
    return legend
