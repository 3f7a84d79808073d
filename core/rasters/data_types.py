"""GDAL's data types, and numpy's."""

from __future__ import annotations

from functools import cache

import numpy as np
from osgeo import gdal

# The numpy type in which each of GDAL's types is read.
_DTYPES = {
    "Byte": "uint8", "UInt8": "uint8", "Int8": "int8", "UInt16": "uint16", "Int16": "int16", "UInt32": "uint32",
    "Int32": "int32", "UInt64": "uint64", "Int64": "int64", "Float16": "float32", "Float32": "float32",
    "Float64": "float64",
}  # fmt: skip


@cache
def gdal_type(dtype: np.dtype) -> int:
    """GDAL's code for a numpy data type."""
    # Only newer GDALs know Byte as UInt8. Float32 comes after Float16 in the table, and so replaces it here.
    names = {dtype_name: name for name, dtype_name in _DTYPES.items() if name != "UInt8"}
    return int(gdal.GetDataTypeByName(names[dtype.name]))


def numpy_type(code: int) -> str | None:
    """The name of the numpy type in which one of GDAL's is read. None for complex numbers."""
    return _DTYPES.get(gdal.GetDataTypeName(code))
