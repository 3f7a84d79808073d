"""Reads labelled points as a reference, with the design that they were drawn by if they carry one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import LandsightError
from ..geo.features import Features
from ..geo.grid import Grid
from ..geo.ground import require_comparable, transform_bounds
from ..labels.classmap import Code
from ..labels.codes import CodeReader, field_notes, find_code_field
from ..labels.matching import Codes
from ..labels.window_labels import NoOverlap
from ..language import tr
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from .points import DESIGN, STRATUM, STRATUM_SHARE, UNSURE, is_ticked

# The strata's shares must add up to 1 within this, which leaves room for a file that rounds them.
_SHARE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class LabelledPoints:
    """Reference points, placed on a map's grid. Every part of a multipoint is a point."""

    x: np.ndarray
    y: np.ndarray
    pixels: np.ndarray  # (points, 2) rows and columns; -1 off the grid
    on_grid: np.ndarray
    labels: list[Code | None]  # None for a point that is unsure, too
    is_unsure: np.ndarray
    codes: Codes
    strata: np.ndarray | None  # indices into `shares`, for points that carry a design
    shares: np.ndarray  # each stratum's share of the area
    notes: list[str]


def read_points(source: Features, target: Raster, field: str, progress: Progress = SILENT) -> LabelledPoints:
    """Reads points with their labels from `field`, and finds the pixel of the map `target` under each."""
    grid = target.grid
    require_comparable(source.crs, source.name, grid.crs, target.name)
    design_fields = _design_fields(source)
    field = find_code_field(source, field)
    reader = CodeReader(source, field)
    unsure_field = source.find_field(UNSURE)
    unsure_fields = [unsure_field] if unsure_field else []
    batch = source.read([*reader.fields, *design_fields, *unsure_fields], grid.crs, None, progress)
    coordinates, feature_of_point = shapely.get_coordinates(batch.geometries, return_index=True)

    pixels, on_grid = _pixels_under(coordinates, grid)
    if not on_grid.any():
        raise NoOverlap(source.name, source.bounds and transform_bounds(source.bounds, source.crs, grid.crs), target)

    feature_codes = reader.read(batch.columns)
    is_unsure = np.zeros(len(feature_of_point), bool)
    if unsure_field:
        is_unsure = np.array([is_ticked(value) for value in batch.columns.pop()], bool)[feature_of_point]
    labels = [None if is_unsure[point] else feature_codes[feature] for point, feature in enumerate(feature_of_point)]
    codes = reader.codes(label for label, kept in zip(labels, on_grid, strict=True) if kept)
    if not codes.values:
        raise LandsightError(
            tr(
                "No point of {source} on the map has a label. Fill in its field '{field}', or set FIELD.",
                source=source.name,
                field=field,
            )
        )

    notes = field_notes(source, [field], uncoded=0)
    without_geometry = len(batch.geometries) - len(np.unique(feature_of_point))
    if without_geometry:
        notes.append(tr("Features without a usable geometry: {count}.", count=without_geometry))

    strata = None
    shares = np.ones(1)
    if design_fields:
        strata, shares = _read_design(source.name, batch.columns[len(reader.fields) :], feature_of_point)
    return LabelledPoints(
        x=coordinates[:, 0],
        y=coordinates[:, 1],
        pixels=pixels,
        on_grid=on_grid,
        labels=labels,
        is_unsure=is_unsure,
        codes=codes,
        strata=strata,
        shares=shares,
        notes=notes,
    )


def _design_fields(source: Features) -> list[str]:
    """The fields with each point's stratum and that stratum's share, or none if the layer carries no design."""
    stratum, share = source.find_field(STRATUM), source.find_field(STRATUM_SHARE)
    if source.find_field(DESIGN) and stratum and share:
        return [stratum, share]
    return []


def _pixels_under(coordinates: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The (points, 2) row and column under each point, and whether it is on the grid at all."""
    # A point that could not be reprojected has no finite coordinates.
    columns, rows = np.floor(np.nan_to_num(grid.to_pixels(*coordinates.T), nan=-1, posinf=-1, neginf=-1))
    on_grid = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
    pixels = np.where(on_grid[:, None], np.column_stack([rows, columns]), -1).astype(int)
    return pixels, on_grid


def _read_design(name: str, columns: list[list[object]], feature_of_point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's stratum as an index, and each stratum's share of the area, from the values of the design fields."""
    try:
        by_point = np.array(columns, float).T[feature_of_point]
        distinct, strata = np.unique(by_point, axis=0, return_inverse=True)
    except ValueError:
        raise _mixed_samples(name) from None
    values, shares = distinct.T
    if np.isnan(distinct).any() or len(set(values)) != len(values):
        raise _mixed_samples(name)
    if abs(shares.sum() - 1) > _SHARE_TOLERANCE:
        raise LandsightError(
            tr(
                "The strata in {name} cover {share:.1%} of the sampled map, so a whole stratum has no point. Remove "
                "any filter from the layer, or draw the sample again.",
                name=name,
                share=shares.sum(),
            )
        )
    return strata.ravel(), shares


def _mixed_samples(name: str) -> LandsightError:
    return LandsightError(
        tr(
            "Some points of {name} were added by hand or come from another sample: their '{stratum}' or "
            "'{stratum_share}' is empty or differs. Remove them, or remove the field '{design}' to have all the "
            "points post-stratified.",
            name=name,
            stratum=STRATUM,
            stratum_share=STRATUM_SHARE,
            design=DESIGN,
        )
    )
