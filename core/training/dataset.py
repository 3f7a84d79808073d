"""Brings images and references to one pixel size, band order and list of classes, and has them cut into patches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.ground import pixel_size
from ..inference.description import Description
from ..inference.imagery import Imagery, grid_at, require_fine_enough
from ..inference.radiometry import levels_for
from ..labels.classmap import ClassMap
from ..labels.matching import Codes, class_label, pooled
from ..labels.reference import Reference, open_reference
from ..labels.window_labels import NoOverlap
from ..language import tr
from ..progress import Progress
from ..rasters.raster import Raster
from .bands import Channels, choose_channels
from .classes import choose_classes, require_two_classes
from .cutting import Scene, cut_patches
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


@dataclass(frozen=True)
class Dataset:
    """How the sources will be read."""

    scenes: list[Scene]
    description: Description  # of a model for them; its learnt ground is still that of the model to fine-tune
    kept_bands: dict[int, int]  # for each channel that the model to fine-tune has too, its channel there
    codes: dict[int, str]  # for each class, a list of the codes that become it
    notes: list[str]  # for the report


def plan_dataset(sources: Sources, start: Description | None, progress: Progress) -> Dataset:
    """Checks the sources, and settles how to read them. `start` describes the model to fine-tune, if there is one."""
    channels = choose_channels(sources.images, sources.bands, start)
    size = _pixel_size(sources, start)
    for image in sources.images:
        require_fine_enough(image, size, tr("Leave PIXEL_SIZE unset, or leave that image out."))
    aligned = _align_references(sources, size, progress.part(0, 0.7))
    classes = choose_classes(_codes(aligned, progress.part(0.7, 1)), sources.class_map, progress)
    notes = [note for references in aligned for reference in references.values() for note in reference.notes]
    notes += [class_map.description for class_map in classes.class_maps.values()]
    if start:
        notes.append(_bands_note(channels, start))
    tone = bool(start and start.stretch and start.stretch.tone)
    stretch = training_stretch(sources.images, channels, tone, progress)

    scenes = []
    for image, bands, references in zip(sources.images, channels.bands_by_image, aligned, strict=True):
        if not references:
            continue
        levels = levels_for(image, bands, stretch, progress, channels.names)
        if levels:
            notes.append(levels.rule.translated)
        imagery = Imagery(image, bands, grid_at(image, size), levels, "uint8", zero_is_empty=stretch.black_is_empty)
        _, fill = imagery.sample(8, 128, progress)  # A few small chips give the value that stands in for nodata.
        with_class_maps = [(reference, classes.class_maps[index]) for index, reference in references.items()]
        scenes.append(Scene(replace(imagery, fill=fill), with_class_maps))
    notes = list(dict.fromkeys(notes))
    for note in notes:
        progress.info(note)
    for value, codes in classes.codes.items():
        label = class_label(value, classes.legend)
        if codes != label:
            progress.info(tr("Class {label} is learnt from: {codes}.", label=label, codes=codes))
    description = Description(
        bands=channels.names,
        pixel_size=size,
        classes=classes.legend,
        stretch=stretch,
        learnt_ground=start.learnt_ground if start else "",
    )
    return Dataset(scenes, description, kept_bands=channels.kept, codes=classes.codes, notes=notes)


def write_patches(dataset: Dataset, folder: Path, progress: Progress) -> Description:
    """Writes labelled 8-bit patches to `folder`, and returns the description of a model that has learnt from them."""
    description = dataset.description
    classes = list(description.classes)
    counts, ground = cut_patches(dataset.scenes, classes, description.learnt_ground, folder, progress)
    require_two_classes([value for value, count in zip(classes, counts, strict=True) if count])
    return replace(description, learnt_ground=ground)


def _bands_note(channels: Channels, start: Description) -> str:
    """Says what each band of the first image is to the model to fine-tune."""
    parts = []
    for channel, band in enumerate(channels.bands_by_image[0]):
        if channel in channels.kept:
            earlier = channels.kept[channel]
            parts.append(f"{band} = {start.bands[earlier] or earlier + 1}")
        else:
            parts.append(tr("{band} = {name} (new)", band=band, name=channels.names[channel] or "?"))
    return tr("Image bands, as the starting model takes them: {bands}.", bands=", ".join(parts))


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
        raise LandsightError(tr("No reference overlaps any image. For one: {example}", example=misses[0]))
    _warn_of_unused(sources, aligned, progress)
    return aligned


def _warn_of_unused(sources: Sources, aligned: _Aligned, progress: Progress) -> None:
    used = {index for references in aligned for index in references}
    unused = [image.name for image, references in zip(sources.images, aligned, strict=True) if not references]
    unused += [source.name for index, source in enumerate(sources.references) if index not in used]
    if unused:
        progress.warn(
            tr("Not used, because no layer of the other list overlaps them: {unused}.", unused=", ".join(unused))
        )


def _codes(aligned: _Aligned, progress: Progress) -> dict[int, Codes]:
    """The codes that each reference has on any image, by its position."""
    found: dict[int, list[Codes]] = {}
    for references in aligned:
        for index, reference in references.items():
            found.setdefault(index, []).append(reference.codes(progress))
    return {index: pooled(codes) for index, codes in found.items()}
