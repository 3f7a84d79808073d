"""Reads what other tools say about their models: in the ONNX metadata, or in files beside the model.

Deepness and Ultralytics write metadata. Hugging Face and MMDeploy write JSON files.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import LandsightError
from ..language import tr
from ..legend import Entry, Legend
from .description import KEY, Description, read_description
from .input_scaling import is_in_pixel_units

HUGGING_FACE_INPUT = "pixel_values"
_MMDEPLOY_INPUT = "input"
_NAME_KEYS = ("class_names", "names", "id2label", "classes")
_OTHER_DEEPNESS_TYPES = ("detector", "regressor", "superresolution", "recognition")
_OTHER_ULTRALYTICS_TASKS = {
    "detect": "detection",
    "obb": "detection",
    "segment": "instance segmentation",
    "classify": "classification",
    "pose": "pose",
    "depth": "depth",
}
_BGR = ("blue", "green", "red")
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, SyntaxError)


def describe_model(path: Path, metadata: Mapping[str, str], input_name: str) -> tuple[Description, list[Path]]:
    """Describes any model, and lists the files beside it that were read.

    Another tool's classes are not in the description yet, since they depend on the output: see `class_names`.
    """
    _require_segmentation(metadata, path.name)
    if KEY in metadata:
        return read_description(metadata, path.name), []
    try:
        description = _from_metadata(metadata)
    except _DAMAGE as error:
        raise _damaged(tr("The metadata of {path}", path=path.name), error) from None
    # A model that was prepared for Deepness is meant to run as Deepness runs it.
    if "model_type" in metadata or description.mean or description.std:
        return description, []
    readers = {HUGGING_FACE_INPUT: _with_preprocessor, _MMDEPLOY_INPUT: _with_pipeline}
    file = _side_file(path, "pipeline.json" if input_name == _MMDEPLOY_INPUT else "preprocessor_config.json")
    if input_name not in readers or file is None:
        return description, []
    try:
        return readers[input_name](description, json.loads(file.read_bytes())), [file]
    except _DAMAGE as error:
        raise _damaged(str(file), error) from None


def _damaged(what: str, error: Exception) -> LandsightError:
    return LandsightError(tr("{what} is damaged ({error!r}). Export the model again.", what=what, error=error))


def _value(metadata: Mapping[str, str], key: str, default: Any = None) -> Any:
    """A metadata entry, which may be JSON, a Python literal or plain text.

    >>> [_value({"key": text}, "key") for text in ('{"0": "road"}', "{0: 'road'}", "road")]
    [{'0': 'road'}, {0: 'road'}, 'road']
    """
    text = metadata.get(key, "").strip()
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(text)
        except (ValueError, SyntaxError):
            continue
        return default if value is None else value
    return text or default


def _require_segmentation(metadata: Mapping[str, str], name: str) -> None:
    kind = str(_value(metadata, "model_type", "")).lower()
    if kind not in _OTHER_DEEPNESS_TYPES:
        is_ultralytics = "imgsz" in metadata or "stride" in metadata or metadata.get("author") == "Ultralytics"
        kind = _OTHER_ULTRALYTICS_TASKS.get(str(_value(metadata, "task")), "") if is_ultralytics else ""
    if kind:
        raise LandsightError(
            tr(
                "{name} says that it is a model of the kind '{kind}'. Landsight runs only semantic segmentation "
                "models, which give a class to every pixel.",
                name=name,
                kind=kind,
            )
        )


def _from_metadata(metadata: Mapping[str, str]) -> Description:
    tile = _value(metadata, "tile_size") or _value(metadata, "tiles_size") or _value(metadata, "imgsz")
    return Description(
        pixel_size=float(_value(metadata, "resolution", 0)) / 100 or None,
        mean=_numbers(_value(metadata, "standardization_mean", ())),
        std=_numbers(_value(metadata, "standardization_std", ())),
        threshold=float(_value(metadata, "seg_thresh", 0)) or 0.5,
        tile=int(min(_numbers(tile))) if tile else None,
        overlap=float(_value(metadata, "tiles_overlap", 0)),
    )


def _numbers(value: Any) -> tuple[float, ...]:
    return tuple(map(float, value)) if isinstance(value, list | tuple) else (float(value),)


def _side_file(model: Path, name: str) -> Path | None:
    """A file beside the model. Hugging Face repositories keep their models one folder down, in `onnx`."""
    folders = [model.parent, model.parent.parent] if model.parent.name == "onnx" else [model.parent]
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _with_preprocessor(description: Description, config: dict[str, Any]) -> Description:
    """Adds what Hugging Face's preprocessor_config.json says."""
    if config.get("do_normalize", True) and config.get("image_mean") is not None:
        description = replace(description, mean=_numbers(config["image_mean"]), std=_numbers(config["image_std"]))
    divisor = 1 / config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1.0
    if round(divisor) != 255:
        description = replace(description, scale=divisor)
    if config.get("do_flip_channel_order"):
        description = replace(description, bands=_BGR)
    size = config.get("crop_size") if config.get("do_center_crop") else config.get("size")
    sides = size.values() if isinstance(size, dict) else [size]
    return replace(description, tile=min((int(side) for side in sides if side), default=None))


def _with_pipeline(description: Description, config: dict[str, Any]) -> Description:
    """Adds what MMDeploy's pipeline.json says. Its pixels start as raw values, in blue, green, red order."""
    tasks = config.get("pipeline", {}).get("tasks", [])
    for step in (step for task in tasks for step in task.get("transforms", [])):
        if step["type"] == "Normalize":
            mean, std = _numbers(step["mean"]), _numbers(step["std"])
            is_bgr = len(mean) == len(_BGR) and not step.get("to_rgb", True)
            scale = None if is_in_pixel_units(mean, std) else 1.0
            description = replace(description, scale=scale, mean=mean, std=std, bands=_BGR if is_bgr else ())
    return description


def class_names(
    path: Path, metadata: Mapping[str, str], input_name: str, output_index: int
) -> dict[int, str] | list[str]:
    """The class names of one output of another tool's model: by channel number, or as a plain list."""
    try:
        names = next(filter(None, (_value(metadata, key) for key in _NAME_KEYS)), None)
        if names is None and input_name == HUGGING_FACE_INPUT and (config := _side_file(path, "config.json")):
            names = json.loads(config.read_bytes()).get("id2label")
        return _names_of_output(names, output_index)
    except _DAMAGE as error:
        raise _damaged(tr("The list of the classes of {path}", path=path.name), error) from None


def _names_of_output(names: Any, output_index: int) -> dict[int, str] | list[str]:
    if isinstance(names, str):
        if names.startswith(("{", "[")):
            raise ValueError(names[:60])
        return [name.strip() for name in names.split(",")]
    if isinstance(names, list | tuple) and all(isinstance(entry, dict | list | tuple) for entry in names):
        # Deepness lists the names of each output.
        names = names[output_index] if output_index < len(names) else None
    if isinstance(names, list | tuple):
        return [str(name) for name in names]
    if not isinstance(names, dict):
        return {}  # such as the number of classes
    if all(isinstance(channel, int) for channel in names.values()) and not all(str(key).isdecimal() for key in names):
        return {channel: str(name) for name, channel in names.items()}
    return {int(channel): str(name) for channel, name in names.items()}


def legend_from(names: dict[int, str] | list[str], channels: int | None) -> Legend:
    """The classes that names give to an output with so many channels of scores; None for an output of labels.

    It is empty if a plain list has another length, since it does not show which name is missing.

    >>> legend_from({1: "field", 2: "road"}, 2)[1].name, legend_from(["field", "road"], 3)
    ('field', {})
    """
    if isinstance(names, list):
        fits = channels is None or len(names) == channels or (channels, len(names)) == (1, 2)
        names = dict(enumerate(names)) if fits else {}
    elif channels and sorted(names) == list(range(1, channels + 1)):
        names = {number - 1: name for number, name in names.items()}  # Its author counts from 1.
    return {channel + 1: Entry(channel + 1, names[channel], "") for channel in sorted(names) if channel >= 0}
