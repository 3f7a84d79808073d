"""Benchmarks of the algorithms that take polygons, on awkward shapes and at two sizes."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import shapes
from common import OUT, linear
from shapes import Polygons, class_map, layer, parcels
from timing import qgis

Shape = Callable[[int], Polygons]
Job = tuple[str, dict[str, object]]  # an algorithm and its parameters

SIDES = (1000, 2000)  # metres
_RUNS = 2  # The small runs take less time than QGIS takes to start, so one alone is too uncertain.
_WRITTEN = {"OUTPUT": OUT / "shapes.gpkg"}


def jobs(shape: Shape, side: int) -> dict[str, Job]:
    """Every way in which a layer of this shape can come into an algorithm, by its role there."""
    awkward, ordinary, raster = layer(shape, side), layer(parcels, side), class_map(side)
    on_map = {"INPUT": raster, "REFERENCE": awkward, "FIELD": "class"}
    by_class = {"INPUT_FIELD": "class", "FIELD": "class", **_WRITTEN}
    reviewed = {"BEFORE_FIELD": "class", "REVIEW": OUT / "review.gpkg", **_WRITTEN}
    streets = {"STREETS": shapes.streets(side), "WIDTH": 2, "MIN_AREA": 1, "MIN_WIDTH": 1, **_WRITTEN}
    return {
        "reference": ("assess", {**on_map, "REPORT": OUT / "shapes.html"}),
        "labels": ("learn", {**on_map, "INPUT": shapes.image(side), "OUTPUT": OUT / "shapes.tif"}),
        "before": ("changes", {"BEFORE": awkward, "AFTER": raster, **reviewed}),
        "zones": ("zoneareas", {"ZONES": awkward, "COVER": raster, **_WRITTEN}),
        "blocks": ("blockhistograms", {"BLOCKS": awkward, "COVER": ordinary, **_WRITTEN}),
        "cover": ("blockhistograms", {"BLOCKS": ordinary, "COVER": awkward, **_WRITTEN}),
        "overlay": ("blockhistograms", {"BLOCKS": ordinary, "COVER": raster, "OVERLAYS": awkward, **_WRITTEN}),
        "overlaid": ("blockhistograms", {"BLOCKS": awkward, "COVER": raster, "OVERLAYS": ordinary, **_WRITTEN}),
        "both": ("objectiou", {"INPUT": layer(shape, side, shifted=True), "REFERENCE": awkward, **by_class}),
        "objects": ("objectiou", {"INPUT": ordinary, "REFERENCE": awkward, **by_class}),
        "built on": ("blockform", {"BLOCKS": awkward, "BUILDINGS": ordinary, **_WRITTEN}),
        "buildings": ("blockform", {"BLOCKS": ordinary, "BUILDINGS": awkward, **_WRITTEN}),
        "water": ("cutblocks", {"WATER": awkward, **streets}),
        "boundary": ("cutblocks", {"BOUNDARY": awkward, **streets}),
        "first sheet": ("prepareegis", {"LAYERS": [awkward, ordinary], **_WRITTEN}),
        "second sheet": ("prepareegis", {"LAYERS": [ordinary, awkward], **_WRITTEN}),
    }


# The roles in which each shape is hardest. Timing every shape in every role would take too long.
ROLES: dict[Shape, list[str]] = {
    shapes.huge: ["reference", "labels", "before", "zones", "cover", "objects", "built on", "water", "first sheet"],
    shapes.speckled: ["overlay", "both", "buildings"],
    shapes.tiny: ["zones", "water"],
    shapes.diagonal: ["reference", "blocks", "both"],
    shapes.scattered: ["cover", "both"],
}


def awkward_polygons(data: Path) -> None:
    """Each algorithm that takes polygons, on huge, speckled, tiny, diagonal and scattered ones."""
    for shape, roles in ROLES.items():
        small, large = (jobs(shape, side) for side in SIDES)
        for role in roles:
            costs = [qgis(name, _RUNS, **parameters) for name, parameters in (small[role], large[role])]
            linear(f"{small[role][0]}, {shape.__name__} {role}", *costs)


def speckled_objects(data: Path) -> None:
    """`objectiou` on two speckled class rasters, as NDVI maps of a town are."""
    maps = [[class_map(side, grain=3, seed=seed) for seed in (3, 4)] for side in SIDES]
    costs = [qgis("objectiou", _RUNS, INPUT=first, REFERENCE=second, **_WRITTEN) for first, second in maps]
    linear("objectiou, speckled rasters", *costs)


BENCHMARKS = [awkward_polygons, speckled_objects]
