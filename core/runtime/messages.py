"""The typed messages between a parent and its child process, and how they are written as JSON.

A message is a dataclass defined in `core`. Its fields may hold None, booleans, numbers, text, paths, arrays, lists,
tuples, dicts and more such dataclasses. Each arrives as the type that it was, except that a numpy scalar becomes a
Python number. Unlike pickle, the format can build nothing else.
"""

from __future__ import annotations

import importlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

ReplyT = TypeVar("ReplyT")

# The plugin's folder may have any name in the parent, so classes are named from `core` down.
_CORE = __name__.removesuffix("runtime.messages")


class Request(Generic[ReplyT]):
    """The base of every request. Its type parameter is the type of the reply: `class Open(Request[Opened])`."""


def encode(value: object, arrays: list[np.ndarray]) -> Any:
    """Turns a value into data that JSON can hold.

    Arrays travel as raw bytes, so each is appended to `arrays`, and only its position there goes into the result.

    >>> arrays = []
    >>> encode({1: (Path("map.tif"), np.zeros(3))}, arrays)
    {'dict': [[1, {'tuple': [{'path': 'map.tif'}, {'array': 0}]}]]}
    >>> len(arrays)
    1
    """
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Path):
        return {"path": str(value)}
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if type(value) is tuple:  # A named tuple would lose its names.
        return {"tuple": [encode(item, arrays) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    kind = type(value)
    if is_dataclass(value) and kind.__module__.startswith(_CORE):
        encoded = {field.name: encode(getattr(value, field.name), arrays) for field in fields(value) if field.init}
        return {"dataclass": [kind.__module__.removeprefix(_CORE), kind.__name__, encoded]}
    raise TypeError(f"A {kind.__name__} cannot be sent to another process.")


def decode(data: Any, arrays: list[np.ndarray]) -> Any:
    """Rebuilds the value that `encode` was given."""
    if isinstance(data, list):
        return [decode(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    [(tag, content)] = data.items()
    if tag == "path":
        return Path(content)
    if tag == "array":
        return arrays[content]
    if tag == "tuple":
        return tuple(decode(content, arrays))
    if tag == "dict":
        return dict(decode(content, arrays))
    module, name, encoded = content
    return _dataclass_named(module, name)(**{field: decode(item, arrays) for field, item in encoded.items()})


def _dataclass_named(module: str, name: str) -> type:
    kind = getattr(importlib.import_module(_CORE + module), name)
    if not (isinstance(kind, type) and is_dataclass(kind)):
        raise TypeError(f"{module}.{name} is not a dataclass.")
    return kind
