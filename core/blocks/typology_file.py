"""Writes and reads a typology as a JSON file. docs/typology-format.md describes the format."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import LandsightError
from ..labels.colours import parse_colour
from ..labels.tables import folded
from ..language import tr, translatable
from ..legend import MAX_CLASSES, Entry, palette
from .classifier import NearestCentre, TypeModel
from .dissimilarity import Dissimilarities, ShareField
from .form_fields import FORM_HISTOGRAMS
from .space import BlockSpace
from .typology import Typology

FORMAT = 2
# Format 2 adds the weights of building form. A typology without them is written in format 1, for older releases.
_FORMAT_WITHOUT_WEIGHTS = 1
_FORMAT_KEY = "landsight_typology"
MAX_BYTES = 100_000_000
_REMEDY = translatable("Edit only the names and colours, or save the typology again.")


def write_typology(typology: Typology, path: Path) -> None:
    """Writes the file with what users edit at the top, one type or class to a line."""
    space, rule = typology.space, typology.rule
    numbers = {
        "dissimilarities": typology.table.matrix,
        "members": space.members.astype(int),
        "weights": space.weights,
        "usual": space.usual,
        "centres": rule.centres,
    }
    record: dict[str, Any] = {
        _FORMAT_KEY: _FORMAT_WITHOUT_WEIGHTS if space.form_weights is None else FORMAT,
        "types": [{"name": entry.name, "colour": entry.colour} for entry in typology.types],
        "classes": [{"field": each.name, "name": each.class_name} for each in typology.classes],
        "rule": "model" if isinstance(rule, TypeModel) else "nearest",
        "roots": space.roots,
        "form": [histogram.name for histogram in space.form],
        "neighbours": space.neighbours,
        "outline": space.outline,
        "headings": typology.table.headings,
    }
    if space.form_weights is not None:
        numbers["form_weights"] = space.form_weights
    if isinstance(rule, TypeModel):
        rows, columns = np.tril_indices(space.dimensions)
        numbers |= {"whitening": rule.whitening[:, rows, columns], "log_priors": rule.log_priors}
        record["temperature"] = rule.temperature
    record |= {key: np.asarray(values).tolist() for key, values in numbers.items()}
    lines = [f" {json.dumps(key)}: {_as_json(key, value)}" for key, value in record.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _as_json(key: str, value: Any) -> str:
    if key in ("types", "classes"):
        return "[\n" + ",\n".join(f"  {json.dumps(item, ensure_ascii=False)}" for item in value) + "\n ]"
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def read_typology(path: Path) -> Typology:
    """Reads a typology, and says what is wrong with a file that has been damaged."""
    record = _read_record(path)
    try:
        return _from_record(record, path.name)
    except KeyError as error:
        raise LandsightError(
            tr("The typology {path} lacks {key}. {remedy}", path=path.name, key=error, remedy=tr(_REMEDY))
        ) from None
    except (TypeError, ValueError, AttributeError) as error:
        raise LandsightError(
            tr("The typology {path} is damaged: {error}. {remedy}", path=path.name, error=error, remedy=tr(_REMEDY))
        ) from None


def _read_record(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise LandsightError(
            tr("The typology {path} does not exist. The output OUTPUT_TYPOLOGY writes one.", path=path)
        )
    if path.stat().st_size > MAX_BYTES:
        raise LandsightError(
            tr("{path} is over {megabytes} MB, too large for a typology.", path=path.name, megabytes=MAX_BYTES // 10**6)
        )
    try:
        record = json.loads(path.read_bytes())
    except UnicodeDecodeError:
        raise LandsightError(
            tr("{path} is not UTF-8 text. Save the typology with the encoding UTF-8.", path=path.name)
        ) from None
    except json.JSONDecodeError as error:
        raise LandsightError(
            tr(
                "{path} is not a readable typology: line {line}, column {column}: {reason}. If you edited it, check "
                'the commas, and that each name stands between straight quotes (").',
                path=path.name,
                line=error.lineno,
                column=error.colno,
                reason=error.msg,
            )
        ) from None
    except RecursionError:
        record = None
    if not isinstance(record, dict) or _FORMAT_KEY not in record:
        raise LandsightError(tr("{path} is not a typology. The output OUTPUT_TYPOLOGY writes one.", path=path.name))
    if str(record[_FORMAT_KEY]) not in (str(_FORMAT_WITHOUT_WEIGHTS), str(FORMAT)):
        raise LandsightError(
            tr(
                "{path} has the typology format {found!r}, and this Landsight reads format {known}. Update Landsight.",
                path=path.name,
                found=record[_FORMAT_KEY],
                known=FORMAT,
            )
        )
    return record


def _from_record(record: dict[str, Any], file_name: str) -> Typology:
    types = [_type_entry(value, item) for value, item in enumerate(record["types"], start=1)]
    classes = [ShareField(item["field"].strip(), (item.get("name") or "").strip()) for item in record["classes"]]
    headings = [str(heading) for heading in record["headings"]]
    if not all(0 < len(items) <= MAX_CLASSES for items in (types, classes, headings)):
        raise ValueError(tr("it must have 1 to {max_classes} types and classes", max_classes=MAX_CLASSES))
    histograms = {histogram.name: histogram for histogram in FORM_HISTOGRAMS}
    group_count = len(record["weights"])
    usual = _array(record, "usual", (len(record["usual"]),))
    space = BlockSpace(
        members=_array(record, "members", (len(classes), group_count), least=0),
        weights=_array(record, "weights", (group_count,), least=0),
        roots=_flag(record, "roots"),
        form=tuple(histograms[name] for name in record["form"]),
        neighbours=_flag(record, "neighbours"),
        outline=_flag(record, "outline"),
        usual=usual,
    )
    if str(record[_FORMAT_KEY]) == str(FORMAT):
        space = replace(space, form_weights=_array(record, "form_weights", (space.form_dimensions,), least=0))
    if len(usual) != space.dimensions:
        raise ValueError(tr("its measures do not fit its numbers"))
    table = Dissimilarities(
        source=tr("from the typology {name}", name=file_name),
        headings=headings,
        matrix=_array(record, "dissimilarities", (len(headings), len(headings)), least=0),
        for_roots=space.roots,
    )
    return Typology(types, classes, table, space, _rule(record, len(types), space.dimensions))


def _type_entry(value: int, item: dict[str, Any]) -> Entry:
    name = " ".join(str("" if item["name"] is None else item["name"]).split())
    if not name:
        raise ValueError(tr("type {value} has no name", value=value))
    written = folded(item.get("colour") or item.get("color") or "")
    colour = parse_colour(written) if written else palette(value - 1)
    if colour is None:
        raise ValueError(tr("'{written}' is not a colour such as #33a02c", written=written))
    return Entry(value, name, colour)


def _rule(record: dict[str, Any], type_count: int, dimensions: int) -> NearestCentre | TypeModel:
    if len(record["centres"]) != type_count:
        raise ValueError(
            tr(
                "it names {type_count} types, but was made with {count}",
                type_count=type_count,
                count=len(record["centres"]),
            )
        )
    centres = _array(record, "centres", (type_count, dimensions))
    if record["rule"] == "nearest":
        return NearestCentre(centres)
    if record["rule"] != "model":
        raise ValueError(tr("the rule {rule!r} is unknown", rule=record["rule"]))
    triangles = _array(record, "whitening", (type_count, dimensions * (dimensions + 1) // 2))
    whitening = np.zeros((type_count, dimensions, dimensions))
    rows, columns = np.tril_indices(dimensions)
    whitening[:, rows, columns] = triangles
    if (whitening.diagonal(axis1=1, axis2=2) <= 0).any():
        raise ValueError(tr("'whitening' has been changed"))
    temperature = float(_array(record, "temperature", (), least=1))
    return TypeModel(centres, whitening, _array(record, "log_priors", (type_count,)), temperature)


def _array(record: dict[str, Any], key: str, shape: tuple[int, ...], least: float = -np.inf) -> np.ndarray:
    values = np.array(record[key], float)
    if values.shape != shape or not np.isfinite(values).all() or (values < least).any():
        raise ValueError(tr("'{key}' does not fit the types and classes", key=key))
    return values


def _flag(record: dict[str, Any], key: str) -> bool:
    if not isinstance(record[key], bool):
        raise ValueError(tr("'{key}' must be true or false", key=key))
    return bool(record[key])
