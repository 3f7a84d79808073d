"""Pictures of class maps over their imagery, each with a scale bar."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..accuracy.census import Request, take_census
from ..errors import LandsightError
from ..geo.grid import Grid, Window
from ..geo.ground import pixel_size, require_comparable
from ..labels.raster_reference import align_raster
from ..language import tr
from ..legend import Legend, rgb
from ..rasters.origin import file_name, recorded_image
from ..rasters.preview import covers, preview
from ..rasters.raster import Raster
from ..rasters.writing import not_forest
from .page import Html, figure, join, key, tag, translated
from .pictures import class_picture, photograph

Layer = tuple[str, np.ndarray]  # a caption, and (rows, columns) classes that span the grid at any pixel size

_LEAST_SIDE = 520  # pixels along the longer side of a picture; a smaller map is enlarged
_CLOSE_UP_SIDE = 520  # pixels of the map
_CLASS_OPACITY = 0.5
_VEIL_OPACITY = 0.75  # of the white over ground that has no class
_LONGEST_BAR = 0.4  # of a picture's width
_SMALLEST_PIXEL = 1e-4  # metres; the picture of a single point has no size, and so no scale
_TALLEST = 1.25  # times the width of its column; a taller picture is narrowed


def image_under(maps: Sequence[Raster], grid: Grid, given: Raster | None = None) -> Raster | None:
    """The image to show under maps on a grid: the one given, which must lie there, or else one that they record."""
    if given is None:
        return next((image for image in map(recorded_image, maps) if image and covers(image, grid)), None)
    require_comparable(given.grid.crs, given.name, grid.crs, tr("the map"))
    if not covers(given, grid):
        raise LandsightError(
            tr("IMAGE, {given}, does not overlap the map. Choose another, or leave it empty.", given=given.name)
        )
    return given


def map_figures(
    grid: Grid,
    layers: Sequence[Layer],
    legend: Legend,
    image: Raster | None = None,
    *,
    see_through: Sequence[int] | None = None,
    close_up: Callable[[Window], Sequence[Layer]] | None = None,
    colour_key: Legend | None = None,
) -> Html:
    """Shows the image, each layer over it, and a key. Values outside the legend are veiled in white.

    The `see_through` classes leave the image clear; by default, the forest legend's "other". An image that is too
    large to read whole is shown only in a close-up, for which `close_up` gives the layers in a window of the grid.
    `colour_key` lists the classes of the key, without their values, where they are not those of the legend.
    """
    clear = not_forest(legend) if see_through is None else see_through

    def section(area: Grid, shown: Sequence[Layer], backdrop: np.ndarray | None) -> Html:
        listed = colour_key or legend
        if backdrop is None or image is None:
            pictures = [(name, class_picture(_upright(classes, area), legend, name)) for name, classes in shown]
        else:
            photos = [(file_name(image.name), backdrop)]
            photos += [(name, _painted(backdrop, classes, legend, clear)) for name, classes in shown]
            pictures = [(name, photograph(_upright(colours, area), name)) for name, colours in photos]
            listed = listed | {value: replace(listed[value], colour="none") for value in clear if value in listed}
        figures = [figure(_framed(picture, area), name) for name, picture in pictures]
        return join([tag("div", *figures, class_="maps"), key(listed, with_values=colour_key is None)])

    backdrop = _backdrop(image, grid, layers)
    parts = [section(grid, layers, backdrop)]
    if image is None or backdrop is not None:
        return join(parts)
    note = tr("The whole image is too large to show. To see it here, build its overviews (pyramids) in QGIS.")
    parts.append(tag("p", note, class_="lead"))
    if close_up:
        window = _close_up_window(grid, layers[-1][1], legend)
        near = close_up(window)
        backdrop = _backdrop(image, grid.cut(window), near)
        if backdrop is not None:
            parts += [tag("h3", tr("Close-up")), section(grid.cut(window), near, backdrop)]
    return join(parts)


def raster_figures(mapped: Raster, caption: str, image: Raster | None = None) -> Html:
    """As `map_figures`, for a class raster on disk, which is read once more."""

    def layers_in(window: Window) -> list[Layer]:
        part = mapped.cut(window)
        census = take_census([align_raster(part, part, as_codes=False)], None, Request())
        return [(caption, census.thumbnail[..., 0])]

    return map_figures(mapped.grid, layers_in(mapped.grid.whole), translated(mapped.legend), image, close_up=layers_in)


def _backdrop(image: Raster | None, grid: Grid, layers: Sequence[Layer]) -> np.ndarray | None:
    """The image's colours, in a whole number of pixels to each of the layers'."""
    if image is None:
        return None
    height, width = layers[0][1].shape
    factor = max(round(_LEAST_SIDE / max(height, width)), 1)
    try:
        return preview(image, grid.resized(factor * height, factor * width))
    except LandsightError:
        return None  # The figures do not depend on the image, so one that cannot be read must not cost the report.


def _close_up_window(grid: Grid, classes: np.ndarray, legend: Legend) -> Window:
    """A window round the place nearest to the middle that has a class."""
    places = (np.argwhere(np.isin(classes, list(legend))) + 0.5) / classes.shape
    middle = places[np.hypot(*(places - 0.5).T).argmin()] if len(places) else (0.5, 0.5)
    whole = np.array(grid.whole.shape)
    shape = np.minimum(whole, _CLOSE_UP_SIDE)
    corner = np.clip(whole * middle - shape / 2, 0, whole - shape).astype(int)
    return Window(*corner.tolist(), *shape.tolist())


def _painted(backdrop: np.ndarray, classes: np.ndarray, legend: Legend, clear: Sequence[int]) -> np.ndarray:
    """The image with the colours of the classes mixed into it."""
    paints = [(*rgb(entry.colour), 0 if value in clear else _CLASS_OPACITY) for value, entry in sorted(legend.items())]
    paints.append((255, 255, 255, _VEIL_OPACITY))
    index = np.where(np.isin(classes, list(legend)), np.searchsorted(sorted(legend), classes), len(legend))
    factor = len(backdrop) // len(classes)
    paint = np.array(paints, np.float32).take(index.repeat(factor, 0).repeat(factor, 1), axis=0)
    return (backdrop + paint[..., 3:] * (paint[..., :3] - backdrop)).astype(np.uint8)


def _upright(picture: np.ndarray, grid: Grid) -> np.ndarray:
    rows_run_north = grid.transform[5] > 0 and grid.crs
    return picture[::-1] if rows_run_north else picture


def _framed(picture: Html, grid: Grid) -> Html:
    """A picture in its proportions on the ground, over a scale bar that is as wide as its share of the picture."""
    pixel = pixel_size(grid)
    if pixel and not all(_SMALLEST_PIXEL < side < math.inf for side in pixel):
        pixel = None
    pixel_height, pixel_width = pixel or (1, 1)
    width = grid.width * pixel_width
    tallness = grid.height * pixel_height / width
    parts = [tag("div", picture, class_="frame", style=f"padding-top:{100 * tallness:.2f}%")]
    if pixel:
        metres = _round_length(_LONGEST_BAR * width)
        label = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
        _, eastward, shear, _, other_shear, _ = grid.transform
        north = [tag("b", "\N{UPWARDS ARROW} N")] if eastward > 0 and not shear and not other_shear else []
        parts.append(tag("div", *north, tag("i", style=f"width:{100 * metres / width:.2f}%"), label, class_="scale"))
    return tag("div", *parts, style=f"width:{100 * min(_TALLEST / tallness, 1):.1f}%")


def _round_length(longest: float) -> float:
    """The longest length of 1, 2 or 5 times a power of ten that fits.

    >>> _round_length(380), _round_length(1000)
    (200.0, 1000.0)
    """
    power = 10.0 ** math.floor(math.log10(longest))
    return max((step * power for step in (1, 2, 5) if step * power <= longest), default=power)
