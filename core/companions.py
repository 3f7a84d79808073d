"""Which files belong together, such as a shapefile's .shp, .dbf and .prj."""

from __future__ import annotations

from pathlib import Path

# In these patterns, {name} has the suffix and {stem} has not.
# The files that are written together with a file of each kind.
_PARTS = {
    ".tif": ("{name}.aux.xml",),
    ".tiff": ("{name}.aux.xml",),
    ".shp": ("{stem}.dbf", "{stem}.shx", "{stem}.prj", "{stem}.cpg"),
    ".dbf": ("{stem}.cpg",),
    ".gml": ("{stem}.xsd",),
    ".tab": ("{stem}.dat", "{stem}.id", "{stem}.map"),
    ".mif": ("{stem}.mid",),
    ".onnx": ("{stem}.int8.onnx", "{stem}.fp16.onnx", "{stem}.safetensors"),
}
# The files that other programs add to it later. They would describe a new file of the same name wrongly.
_RASTER_SIDECARS = ("{name}.aux.xml", "{name}.ovr", "{name}.msk", "{name}.vat.dbf", "{name}.vat.cpg")
_SQLITE_SIDECARS = ("{name}-wal", "{name}-shm", "{name}-journal")
_SIDECARS = {
    ".tif": _RASTER_SIDECARS,
    ".tiff": _RASTER_SIDECARS,
    ".vrt": _RASTER_SIDECARS,
    ".gpkg": _SQLITE_SIDECARS,
    ".sqlite": _SQLITE_SIDECARS,
    ".shp": ("{stem}.qix", "{stem}.sbn", "{stem}.sbx"),
    ".csv": ("{stem}.csvt",),
    ".gml": ("{stem}.gfs",),
    ".tab": ("{stem}.ind",),
}


def parts(path: Path) -> list[Path]:
    """The files that are written together with this one.

    >>> [part.name for part in parts(Path("blocks.gml"))]
    ['blocks.xsd']
    """
    return _named(path, _PARTS)


def companions(path: Path) -> list[Path]:
    """All the files that may belong to this one: its parts, and what other programs add. They need not exist."""
    return list(dict.fromkeys(parts(path) + _named(path, _SIDECARS)))


def style_file(path: Path) -> Path:
    """Where QGIS looks for a layer's style. Files that differ only in their suffix share it."""
    return path.with_suffix(".qml")


def _named(path: Path, table: dict[str, tuple[str, ...]]) -> list[Path]:
    patterns = table.get(path.suffix.lower(), ())
    return [path.with_name(pattern.format(name=path.name, stem=path.stem)) for pattern in patterns]
