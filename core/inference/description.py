"""What a model says about itself in its ONNX metadata, in Landsight's own entry."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..errors import LandsightError
from ..language import tr
from ..legend import Legend, from_records, palette

FORMAT_VERSION = 2
KEY = "landsight"
LEARNT_HEAD = "learnt head"  # the architecture of the models that learn writes
# What Deepness is told for a model that names no tile size or overlap.
DEEPNESS_TILE = 512
_DEEPNESS_OVERLAP = 15  # per cent


@dataclass(frozen=True)
class Stretch:
    """How the training imagery became 8-bit pixels: `low` to `high` of each band is 0 to 256."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    white: float  # the power of two that held that imagery
    from_bytes: bool  # that imagery was 8-bit already
    # Format 2 adds these. Their defaults are what format 1 means.
    tone: bool = False  # the bands of light get the tone curve of each scene, not `low` and `high`
    measures: tuple[int, ...] = ()  # the channels that are not light, such as a height; counted from 0
    percentiles: tuple[tuple[float, ...], ...] = ()  # of each band of that imagery; see units.py

    @property
    def black_is_empty(self) -> bool:
        """Whether every pixel that is 0 in all bands is nodata. With few bands or in a picture, black may be real."""
        return len(self.low) > 2 and not self.tone


@dataclass(frozen=True)
class Description:
    """What is known of a model besides its graph. The field names are the keys of the stored entry.

    The model takes (value / scale - mean) / std. Without a scale, `input_scaling` chooses one.
    """

    bands: tuple[str, ...] = ()  # a name for each channel
    pixel_size: float | None = None  # metres
    classes: Legend = field(default_factory=dict)  # in channel order
    stretch: Stretch | None = None
    scale: float | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    threshold: float = 0.5  # for a single output channel
    tile: int | None = None  # the size that its author runs it at
    overlap: float = 0.0  # per cent of a tile
    halo: int | None = None  # pixels of context that a tile needs; measured when not given
    # Set by train:
    architecture: str = ""  # empty for other people's models
    detail: bool = False
    stride: int = 64  # tiles start on multiples of this
    # Format 2 adds these.
    band_sets: tuple[tuple[str, ...], ...] = ()  # fewer bands that it also takes, with 0 in the other channels
    learnt_ground: str = ""  # see geo/learnt_ground.py

    def to_metadata(self) -> dict[str, str]:
        """The ONNX metadata, as JSON texts: Landsight's entry, and Deepness's keys."""
        ours: dict[str, Any] = {"format": FORMAT_VERSION, **asdict(self)}
        ours["classes"] = [asdict(entry) for entry in self.classes.values()]
        return {KEY: json.dumps(ours), **self.deepness_metadata()}

    def deepness_metadata(self) -> dict[str, str]:
        """The facts that Deepness has keys for, as JSON texts."""
        class_names = {str(channel): entry.name for channel, entry in enumerate(self.classes.values())}
        entries = {
            "model_type": "Segmentor",
            "class_names": class_names or None,
            "resolution": self.pixel_size and round(100 * self.pixel_size, 6),  # centimetres
            # Deepness reads this key under one spelling, and its own script writes the other.
            "tile_size": self.tile or DEEPNESS_TILE,
            "tiles_size": self.tile or DEEPNESS_TILE,
            "tiles_overlap": round(self.overlap) or _DEEPNESS_OVERLAP,
            "standardization_mean": self.mean or None,
            "standardization_std": self.std or None,
            # Deepness blanks pixels whose best score is below this.
            "seg_thresh": 0.0 if self.architecture else None,
        }
        return {key: json.dumps(value) for key, value in entries.items() if value is not None}


def read_description(metadata: Mapping[str, str], name: str) -> Description:
    """Reads Landsight's entry from a model's metadata; it is empty without one. `name` is the file's, for messages."""
    if KEY not in metadata:
        return Description()
    try:
        return _from_landsight(json.loads(metadata[KEY]), name)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise LandsightError(
            tr("The metadata of {name} is damaged ({error!r}). Export the model again.", name=name, error=error)
        ) from None


def _from_landsight(entry: dict[str, Any], name: str) -> Description:
    found = entry.pop("format")
    if found > FORMAT_VERSION:
        raise LandsightError(
            tr(
                "{name} has model format {found}, and this Landsight reads up to {format_version}. Update Landsight.",
                name=name,
                found=found,
                format_version=FORMAT_VERSION,
            )
        )
    stretch = Stretch(**_with_tuples(entry["stretch"])) if entry["stretch"] else None
    records = [_with_colour(record) for record in entry["classes"]]
    return replace(Description(**_with_tuples(entry)), classes=from_records(records), stretch=stretch)


def _with_colour(record: dict[str, Any]) -> dict[str, Any]:
    """Gives a default colour to a class of another tool's model. Format 1 stored "#" for no colour."""
    if record["colour"] in ("", "#"):
        return record | {"colour": palette(record["value"] - 1)}
    return record


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    """Turns back into tuples what JSON has made lists."""
    return {key: _as_tuples(value) for key, value in values.items()}


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
