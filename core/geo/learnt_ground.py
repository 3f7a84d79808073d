"""The ground that a model learnt from. A score there would only show that the model remembers its labels."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Iterable

import numpy as np
import shapely

from .ground import transform_points


def ground_as_text(parts: Iterable[tuple[str, shapely.Geometry]]) -> str:
    """Polygons, each with its CRS as WKT or EPSG code, as one text for a model's or a map's metadata.

    The text is a JSON list of pairs: a CRS, and WKB that is compressed by zlib and written in Base64.
    """
    pairs = [[crs, base64.b64encode(zlib.compress(shapely.to_wkb(shape))).decode()] for crs, shape in parts]
    return json.dumps(pairs) if pairs else ""


def ground_from_text(text: str) -> list[tuple[str, shapely.Geometry]]:
    """The parts that `ground_as_text` was given."""
    return [(crs, shapely.from_wkb(zlib.decompress(base64.b64decode(data)))) for crs, data in json.loads(text or "[]")]


def ground_in(text: str, crs: str) -> np.ndarray:
    """The learnt ground as single polygons in a CRS. They may overlap. Those that have no place in it are left out."""
    found = [np.empty(0, object)]
    for own_crs, shape in ground_from_text(text):
        # Coordinates without a CRS can be compared only with others without one.
        if bool(own_crs) == bool(crs):
            polygons = shapely.get_parts(shape)
            points, owners = shapely.get_coordinates(polygons, return_index=True)
            moved = transform_points(points, own_crs, crs)
            is_placed = np.bincount(owners, ~np.isfinite(moved).all(1), len(polygons)) == 0
            found.append(shapely.set_coordinates(polygons[is_placed], moved[is_placed[owners]]))
    return np.concatenate(found)
