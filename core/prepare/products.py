"""Recognises satellite products by their files, folders and archives."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ..errors import LandsightError
from ..language import tr
from . import kompsat, landsat, planetscope, sentinel2
from .product import Folder, Product

_ARCHIVES = {".zip": "/vsizip/", ".tar": "/vsitar/", ".tar.gz": "/vsitar/", ".tgz": "/vsitar/"}
_DEEPEST = 5  # folders: a zip's SAFE/GRANULE/tile/IMG_DATA/R10m
_MOST_FOLDERS = 200  # that are searched, so that a whole disk given by mistake is refused quickly
_LISTED_PRODUCTS = 3


class Reader(Protocol):
    """The module that reads one provider's products."""

    def is_metadata(self, path: str) -> bool: ...

    def is_band_file(self, path: str) -> bool: ...

    def read(self, path: str) -> Product: ...


_READERS: tuple[Reader, ...] = (sentinel2, landsat, planetscope, kompsat)


def gdal_path(path: str | Path) -> str:
    """A path as the readers take it: absolute, and with forward slashes."""
    return Path(os.path.abspath(path)).as_posix() if os.path.exists(path) else str(path)


def is_band_file(path: str) -> bool:
    """Tells whether a file holds pixels of a product."""
    return any(reader.is_band_file(path) for reader in _READERS)


def find_product(given: str | Path) -> Product | None:
    """The product at a folder or an archive, or the one that a file belongs to. None if there is none."""
    path = gdal_path(given)
    if posixpath.basename(path).lower() == "manifest.safe":
        path = posixpath.dirname(path)
    if os.path.isdir(path):
        return _only_product_in(path)
    for suffix, prefix in _ARCHIVES.items():
        if path.lower().endswith(suffix) and os.path.isfile(path):
            return _only_product_in(prefix + path)
    for reader in _READERS:
        if reader.is_metadata(path) or reader.is_band_file(path):
            return reader.read(path)
    return None


def _only_product_in(folder: str) -> Product | None:
    """Looks in a folder, and in those below it only if it holds no product itself."""
    products: dict[str, Product] = {}
    for paths in _levels(folder):
        for reader in _READERS:
            found = [path for path in paths if reader.is_metadata(path)] or list(filter(reader.is_band_file, paths))
            for path in found:
                if not any(band.path == path for product in products.values() for band in product.bands):
                    product = reader.read(path)
                    products.setdefault(product.name, product)
        if products:
            break
    if len(products) > 1:
        raise LandsightError(
            tr(
                "{folder} holds {count} products, such as {products}. Give the folder or the metadata file of one.",
                folder=posixpath.basename(folder),
                count=len(products),
                products=", ".join(list(products)[:_LISTED_PRODUCTS]),
            )
        )
    return next(iter(products.values()), None)


def _levels(top: str) -> Iterator[list[str]]:
    """The paths in a folder, then those in its subfolders, and so on."""
    folders = [top]
    for _ in range(_DEEPEST + 1):
        paths = [folder.join(name) for folder in map(Folder, folders) for name in folder.names]
        yield paths
        # In an archive, a file is an empty folder to GDAL.
        folders = [path for path in paths if path.startswith("/vsi") or os.path.isdir(path)][:_MOST_FOLDERS]
