"""What a model says about itself in its ONNX metadata: Landsight's entry, or Deepness's keys."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..errors import LandsightError
from ..legend import Entry, Legend, from_records

FORMAT_VERSION = 1
KEY = "landsight"


@dataclass(frozen=True)
class Stretch:
    """How the training imagery became 8-bit pixels: `low` to `high` of each band is 0 to 256."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    white: float  # the power of two that held that imagery
    from_bytes: bool


@dataclass(frozen=True)
class Description:
    """The model takes (value / scale - mean) / std. Without a scale, the value is an 8-bit pixel and scale is 255."""

    bands: tuple[str, ...] = ()
    pixel_size: float | None = None  # metres
    classes: Legend = field(default_factory=dict)  # in channel order
    stretch: Stretch | None = None
    scale: float | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    threshold: float = 0.5  # for a single output channel
    tile: int | None = None  # the size that its author runs it at
    overlap: float = 0.0  # per cent of a tile
    halo: int | None = None  # measured when not given
    # Set by train:
    architecture: str = ""
    detail: bool = False
    stride: int = 64

    def to_metadata(self) -> dict[str, str]:
        ours = asdict(self) | {"classes": [asdict(entry) for entry in self.classes.values()]}
        theirs: dict[str, object] = {
            "model_type": "Segmentor",
            "class_names": {str(channel): entry.name for channel, entry in enumerate(self.classes.values())} or None,
            "resolution": self.pixel_size and round(100 * self.pixel_size, 6),
            "tile_size": self.tile or 512,
            "tiles_size": self.tile or 512,
            "tiles_overlap": round(self.overlap) or 15,
            "standardization_mean": self.mean or None,
            "standardization_std": self.std or None,
            # Deepness blanks pixels whose best score is below this.
            "seg_thresh": 0.0 if self.architecture else None,
        }
        entries = {KEY: {"format": FORMAT_VERSION} | ours} | {k: v for k, v in theirs.items() if v is not None}
        return {key: json.dumps(value) for key, value in entries.items()}


def read_description(metadata: Mapping[str, str], name: str) -> Description:
    try:
        return _ours(json.loads(metadata[KEY]), name) if KEY in metadata else _deepness(metadata, name)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise LandsightError(f"The metadata of {name} is damaged ({error!r}). Export the model again.") from None


def _ours(entry: dict[str, Any], name: str) -> Description:
    if (found := entry.pop("format")) > FORMAT_VERSION:
        raise LandsightError(
            f"{name} has model format {found}, and this Landsight reads up to {FORMAT_VERSION}. Update Landsight."
        )

    def with_tuples(values: dict[str, Any]) -> dict[str, Any]:
        return {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}

    stretch = entry["stretch"] and Stretch(**with_tuples(entry["stretch"]))
    return replace(Description(**with_tuples(entry)), classes=from_records(entry["classes"]), stretch=stretch)


def _deepness(metadata: Mapping[str, str], name: str) -> Description:
    def value(key: str, default: Any = None) -> Any:
        return json.loads(metadata[key]) if key in metadata else default

    # Other exporters write this key too, and not always as JSON.
    kind = metadata.get("model_type", "").strip('"').lower()
    if kind in ("detector", "regressor", "superresolution", "recognition"):
        raise LandsightError(f"{name} says that it is a {kind} model. Landsight runs segmentation models only.")
    names = value("class_names", {})
    names = {int(channel): text for channel, text in (names.items() if isinstance(names, dict) else enumerate(names))}
    tile = value("tile_size") or value("tiles_size")
    return Description(
        pixel_size=float(value("resolution", 0)) / 100 or None,
        classes={channel + 1: Entry(channel + 1, str(names[channel]), "") for channel in sorted(names)},
        mean=tuple(map(float, value("standardization_mean", ()))),
        std=tuple(map(float, value("standardization_std", ()))),
        threshold=float(value("seg_thresh", 0)) or 0.5,
        tile=tile and int(tile),
        overlap=float(value("tiles_overlap", 0)),
    )
