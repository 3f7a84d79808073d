"""Records in a map which image it was made from, and finds that image again."""

from __future__ import annotations

import os
from pathlib import Path, PureWindowsPath

from ..errors import LandsightError
from .raster import Raster, describe

# Items of `Raster.about`.
SOURCE, IMAGE_PATH, IMAGE_BYTES = "source", "image_path", "image_bytes"


def image_record(image: Raster) -> dict[str, str]:
    """What a map made from this image should store in its `about`. Only a file on disk has its path stored."""
    record = {SOURCE: image.name}
    if os.path.isfile(image.path):
        record |= {IMAGE_PATH: image.path, IMAGE_BYTES: str(os.path.getsize(image.path))}
    return record


def recorded_image(mapped: Raster) -> Raster | None:
    """The image that a map was made from, if it is still where it was, or lies beside the map.

    A file of another size is taken to be another image. A map from someone else never makes this ask a server.
    """
    recorded = mapped.about.get(IMAGE_PATH, "")
    if not recorded:
        return None
    places = [Path(mapped.path).parent / file_name(recorded)]
    drive = PureWindowsPath(recorded).drive
    is_on_another_server = drive.startswith("\\\\") and drive != PureWindowsPath(mapped.path).drive
    if not is_on_another_server:
        places.insert(0, Path(recorded))
    for place in places:
        if os.path.isfile(place) and str(os.path.getsize(place)) == mapped.about.get(IMAGE_BYTES):
            try:
                return describe(place, mapped.about.get(SOURCE, ""))
            except LandsightError:
                continue
    return None


def file_name(text: str) -> str:
    """A name without its folders, if it is a whole path of Windows or of any other system.

    >>> file_name("C:\\\\Users\\\\kim\\\\a.tif"), file_name("/home/kim/a.tif"), file_name("2019/2020 survey")
    ('a.tif', 'a.tif', '2019/2020 survey')
    """
    path = PureWindowsPath(text)
    return path.name if path.root else text
