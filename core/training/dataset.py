"""Turns images and references into labelled 8-bit patches at one pixel size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.grid import Grid, Window, split
from ..geo.ground import pixel_size, require_comparable, transform_points
from ..inference.band_choice import choose_bands
from ..inference.description import Description, Stretch
from ..inference.imagery import Imagery, grid_at, require_fine_enough
from ..inference.radiometry import byte_stretch, levels_for, scene_values, white_level
from ..labels.classmap import LOWEST_CLASS, UNMATCHED, ClassMap, listed, warn_of_unmatched
from ..labels.matching import Codes, for_learning
from ..labels.reference import Reference, open_reference
from ..labels.window_labels import NoOverlap, WindowLabels, classes_of
from ..legend import VEGETATION, complete, for_new_map
from ..progress import Progress
from ..rasters.bands import band_names, require_bands
from ..rasters.raster import Raster
from ..rasters.writing import class_storage
from ..runtime.engine import run_tasks
from .patches import Patch, PatchWriter
from .recipe import MAX_TRAINED_CLASSES, UNLABELLED

PATCH_SIDE = 1024
MAX_PATCH_BYTES = 50 * 10**9
_CONTEXT = 160  # unlabelled pixels kept around the labels


@dataclass(frozen=True)
class Sources:
    images: Sequence[Raster]
    references: Sequence[Raster | Features]
    field: str = ""
    class_map: ClassMap | None = None
    bands: tuple[int, ...] = ()
    pixel_size: float | None = None


@dataclass(frozen=True)
class _Scene:
    imagery: Imagery
    references: list[tuple[Reference, ClassMap]]


def write_patches(
    sources: Sources, start: Description | None, folder: Path, progress: Progress
) -> tuple[Description, list[str]]:
    """Returns the description of a model for these patches, and notes for the report."""
    bands, names = _bands(sources, start)
    # The coarsest image sets the size: averaging down is faithful, enlarging is not.
    sizes = [float(np.sqrt(np.prod(sides))) for image in sources.images if (sides := pixel_size(image.grid))]
    # A model to fine-tune keeps its own size for finer images.
    if sizes and start and start.pixel_size and max(sizes) < start.pixel_size:
        sizes = [start.pixel_size]
    size = sources.pixel_size or (float(f"{max(sizes):.4g}") if sizes else None)
    for image in sources.images:
        require_fine_enough(image, size, "Leave PIXEL_SIZE unset, or leave that image out.")
    aligned = _align_references(sources, size, progress.part(0, 0.3))
    class_maps, classes, notes = _class_maps(sources, aligned, progress.part(0.3, 0.4))
    stretch = _stretch(sources.images, bands, progress)
    scenes = []
    for image, chosen, references in zip(sources.images, bands, aligned, strict=True):
        levels = levels_for(image, chosen, stretch, progress)
        notes += [levels.rule] if levels else []
        imagery = Imagery(image, chosen, grid_at(image, size), levels, "uint8", zero_is_empty=len(chosen) > 2)
        if references:
            imagery = replace(imagery, fill=imagery.sample(8, 128, progress)[1])
            scenes.append(_Scene(imagery, [(reference, class_maps[index]) for index, reference in references.items()]))
    counts = _write(scenes, classes, folder, progress.part(0.4, 1))
    present = [value for value, count in zip(classes, counts, strict=True) if count]
    if len(present) < 2:
        raise LandsightError(
            f"Training needs two classes or more on valid image pixels, but the labels have: {listed(present)}. "
            "Check FIELD and CLASS_MAP, and label some of the background too."
        )
    given = {value: entry for class_map in class_maps.values() for value, entry in class_map.legend.items()}
    legend = complete(classes, for_new_map(classes, given))
    class_storage(legend)
    for note in dict.fromkeys(notes):
        progress.info(note)
    return Description(names, size, legend, stretch), list(dict.fromkeys(notes))


def _bands(sources: Sources, start: Description | None) -> tuple[list[tuple[int, ...]], tuple[str, ...]]:
    """Each image's bands, and their names. Without BANDS, the first image or the starting model sets the order."""
    first = sources.images[0]
    if start is not None and (sources.bands or len(first.bands) != len(start.bands) or any(band_names(first))):
        wanted = start.bands
        return [choose_bands(image, sources.bands, wanted, len(wanted)) for image in sources.images], wanted
    order = sources.bands or tuple(range(1, len(first.bands) + 1))
    require_bands(first, order)
    if not sources.bands and first.bands[-1].interpretation == "alpha" and _is_transparency(first):
        order = order[:-1]
    names = tuple(band_names(first)[band - 1] for band in order)
    others = [choose_bands(image, sources.bands, names, len(order)) for image in sources.images[1:]]
    return [order, *others], names


def _is_transparency(image: Raster) -> bool:
    """Real alpha is all but constant; NIR that GDAL tagged as alpha is not."""
    values = scene_values(image, [len(image.bands)])
    return bool((values == values.max()).mean() > 0.9)


def _align_references(sources: Sources, size: float | None, progress: Progress) -> list[dict[int, Reference]]:
    """For each image, the references that overlap it, by their position in the list."""
    aligned: list[dict[int, Reference]] = []
    misses: list[NoOverlap] = []
    for number, image in enumerate(sources.images):
        target = replace(image, grid=grid_at(image, size))
        aligned.append({})
        for index, source in enumerate(sources.references):
            try:
                aligned[-1][index] = open_reference(source, target, sources.field, progress.quiet())
            except NoOverlap as error:
                misses.append(error)
        progress.report((number + 1) / len(sources.images))
    if not any(aligned):
        raise LandsightError(f"No reference overlaps any image. For one: {misses[0]}")
    unused = [image.name for image, references in zip(sources.images, aligned, strict=True) if not references]
    unused += [source.name for index, source in enumerate(sources.references) if not any(index in r for r in aligned)]
    if unused:
        progress.warn(f"Not used, because no layer of the other list overlaps them: {', '.join(unused)}.")
    return aligned


def _class_maps(
    sources: Sources, aligned: list[dict[int, Reference]], progress: Progress
) -> tuple[dict[int, ClassMap], list[int], list[str]]:
    """One code table for all: a class map for each reference, the classes that they give, and notes."""
    seen = [
        (index, reference, reference.codes(progress))
        for references in aligned
        for index, reference in references.items()
    ]
    merged: dict[int | None, Codes] = {}
    for _, _, codes in seen:
        other = merged.get(codes.egis_level, codes)
        merged[codes.egis_level] = replace(
            codes, values=codes.values | other.values, legend=other.legend | codes.legend
        )
    by_level = {level: for_learning(codes, sources.class_map) for level, codes in merged.items()}
    classes = sorted(set().union(*(by_level[level].classes_of(codes.values) for level, codes in merged.items())))
    if len(classes) > MAX_TRAINED_CLASSES:
        raise LandsightError(
            f"The labels have {len(classes)} classes; the limit is {MAX_TRAINED_CLASSES}. Group them with a CLASS_MAP."
        )
    if sources.class_map is None and len(merged) > 1 and None in merged and not set(classes) <= VEGETATION.keys():
        raise LandsightError("Some references are EGIS and others have codes of their own. Give one CLASS_MAP for all.")
    notes = [note for _, reference, _ in seen for note in reference.notes] + [m.description for m in by_level.values()]
    unmatched = [
        code for level, codes in merged.items() for code in by_level[level].codes_giving(UNMATCHED, codes.values)
    ]
    warn_of_unmatched(unmatched, progress)
    return {index: by_level[codes.egis_level] for index, _, codes in seen}, classes, notes


def _stretch(images: Sequence[Raster], bands: list[tuple[int, ...]], progress: Progress) -> Stretch:
    """Byte imagery stays as it is. Any other gets the 256 levels spent on the range that it really uses."""
    if any(image.dtype(chosen) == np.uint8 for image, chosen in zip(images, bands, strict=True)):
        return byte_stretch(len(bands[0]))
    scenes = [scene_values(image, chosen, progress) for image, chosen in zip(images, bands, strict=True)]
    white = white_level(scenes[0])
    values = np.concatenate([values for values in scenes if 0.25 < white_level(values) / white < 4], 1)
    low, high = np.percentile(values, [0.1, 99.9], axis=1)
    margin = np.maximum(0.1 * (high - low), 1e-6)
    return Stretch(tuple((low - margin).tolist()), tuple((high + margin).tolist()), white, False)


def _write(scenes: list[_Scene], classes: list[int], folder: Path, progress: Progress) -> np.ndarray:
    plans = [(scene, _windows(scene)) for scene in scenes]
    frame, writer = scenes[0].imagery, PatchWriter(folder)
    counts, size = np.zeros(UNLABELLED + 1, np.int64), 0
    cut = partial(_patch, np.array(classes))
    for scene in scenes:
        require_comparable(scene.imagery.grid.crs, scene.imagery.raster.name, frame.grid.crs, frame.raster.name)
    for (imagery, _, _), patch in run_tasks(
        cut, _tasks(plans), progress, count=sum(len(windows) for _, windows in plans)
    ):
        if patch is not None:
            size += patch.pixels.size + patch.labels.size
            if size > MAX_PATCH_BYTES:
                raise LandsightError(
                    f"The labelled imagery is over the limit of {MAX_PATCH_BYTES // 10**9} GB. Use part of it."
                )
            writer.add(_in_frame(patch, imagery.grid, frame.grid))
            counts += np.bincount(patch.labels.ravel(), minlength=len(counts))
    writer.finish()
    return counts[: len(classes)]


def _windows(scene: _Scene) -> list[Window]:
    grid = scene.imagery.grid
    sides = (-(-length // -(-length // PATCH_SIDE)) for length in (grid.height, grid.width))
    return [w for w in split(grid.whole, *sides) if any(w.intersection(ref.area) for ref, _ in scene.references)]


def _tasks(plans: list[tuple[_Scene, list[Window]]]) -> Iterator[tuple[Imagery, Window, list[WindowLabels]]]:
    for scene, windows in plans:
        pieces = [reference.labels_in(windows, class_map) for reference, class_map in scene.references]
        for window, *layers in zip(windows, *pieces, strict=True):
            yield scene.imagery, window, layers


def _patch(classes: np.ndarray, task: tuple[Imagery, Window, list[WindowLabels]]) -> Patch | None:
    imagery, window, pieces = task
    labels, disputed = np.full(window.shape, UNLABELLED, np.uint8), np.zeros(window.shape, bool)
    for piece in pieces:
        values = classes_of(piece)
        known = values >= LOWEST_CLASS
        index = np.searchsorted(classes, values).astype(np.uint8)
        disputed |= known & (labels != UNLABELLED) & (labels != index)
        np.copyto(labels, index, where=known)
    labels[disputed] = UNLABELLED
    read = imagery.read(window) if (labels != UNLABELLED).any() else None
    if read is None:
        return None
    if read[1] is not None:
        labels[~read[1]] = UNLABELLED
    rows, columns = (np.flatnonzero((labels != UNLABELLED).any(axis)) for axis in (1, 0))
    if not len(rows):
        return None
    kept = tuple(slice(max(found[0] - _CONTEXT, 0), found[-1] + _CONTEXT) for found in (rows, columns))
    return Patch(read[0][kept], labels[kept], (window.top + int(kept[0].start), window.left + int(kept[1].start)))


def _in_frame(patch: Patch, grid: Grid, frame: Grid) -> Patch:
    """With its origin moved from its image's grid to the one that all images share."""
    corner = np.column_stack(grid.to_world(np.array(patch.origin[1:]), np.array(patch.origin[:1])))
    column, row = frame.to_pixels(*np.nan_to_num(transform_points(corner, grid.crs, frame.crs)[0], posinf=0))
    return replace(patch, origin=(round(float(row)), round(float(column))))
