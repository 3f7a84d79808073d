"""Records in a map which image it was made from, and finds that image again."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from ..errors import LandsightError
from ..runtime.paths import home
from .raster import Raster, describe

# Items of `Raster.about`.
SOURCE, IMAGE_FILE, IMAGE_KEY, IMAGE_BYTES = "source", "image_file", "image_key", "image_bytes"


def image_record(image: Raster) -> dict[str, str]:
    """What a map made from this image should store in its `about`.

    Maps are shared, and folder names tell of their owner. So a map gets only the file's name and a key. The whole path
    stays in Landsight's own folder, under that key.
    """
    record = {SOURCE: image.name}
    if not os.path.isfile(image.path):
        return record
    key = hashlib.sha256(os.fsencode(image.path)).hexdigest()[:24]
    with suppress(OSError):  # A report can do without its image.
        _path_note(key).parent.mkdir(parents=True, exist_ok=True)
        _path_note(key).write_bytes(os.fsencode(image.path))
    return record | {IMAGE_FILE: Path(image.path).name, IMAGE_KEY: key, IMAGE_BYTES: str(os.path.getsize(image.path))}


def _path_note(key: str) -> Path:
    return home() / "images" / key


def recorded_image(mapped: Raster) -> Raster | None:
    """The image that a map was made from, if it is still where it was, or lies beside the map.

    A file of another size is taken to be another image. A map from someone else can name no other place.
    """
    key = mapped.about.get(IMAGE_KEY, "")
    if not key.isalnum():
        return None
    places = [Path(mapped.path).parent / PureWindowsPath(mapped.about.get(IMAGE_FILE, "")).name]
    if os.path.isfile(_path_note(key)):
        places.insert(0, Path(os.fsdecode(_path_note(key).read_bytes())))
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
