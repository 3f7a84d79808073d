"""Vector layers as the core sees them: batches of shapely geometries with columns of plain values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import egis
from .errors import LandsightError
from .language import tr
from .progress import SILENT, Progress
from .rasters.grid import Bounds

BATCH = 10_000
_CODE_FIELDS = (*egis.CODE_FIELDS, "label", "class", egis.OLD_CODE_FIELD)


@dataclass(frozen=True)
class Batch:
    geometries: np.ndarray  # None where a feature has none
    columns: list[list[Any]]  # None for NULL


class Features(ABC):
    name: str
    crs: str  # WKT; empty when unknown
    kind: str  # polygon, point, line or table
    field_names: list[str]
    bounds: Bounds | None
    count: int  # for progress; 0 when unknown
    files: list[str]

    @abstractmethod
    def batches(
        self,
        fields: Sequence[str],
        crs: str = "",
        near: Bounds | None = None,
        progress: Progress = SILENT,
        geometry: bool = True,
    ) -> Iterator[Batch]:
        """In `crs`, if given. Features far from `near` may be skipped, and all geometries without `geometry`."""

    def read(
        self, fields: Sequence[str], crs: str = "", near: Bounds | None = None, progress: Progress = SILENT
    ) -> Batch:
        batches = list(self.batches(fields, crs, near, progress))
        geometries = np.concatenate([np.empty(0, object), *(batch.geometries for batch in batches)])
        return Batch(geometries, [[v for batch in batches for v in batch.columns[i]] for i in range(len(fields))])

    def find_field(self, wanted: str) -> str | None:
        matches = [name for name in self.field_names if name.lower() == wanted.lower()]
        return wanted if wanted in matches else next(iter(matches), None)

    def require_field(self, wanted: str) -> str:
        found = self.find_field(wanted)
        if found is None:
            raise LandsightError(f"{self.name} has no field '{wanted}'. Its fields are: {', '.join(self.field_names)}.")
        return found

    def usual_code_field(self) -> str | None:
        return next((found for name in _CODE_FIELDS if (found := self.find_field(name))), None)

    def code_field(self, wanted: str = "", parameter: str = "FIELD") -> str:
        """The field with the class codes: the one asked for, one with a usual name, or the only one."""
        if wanted:
            return self.require_field(wanted)
        if usual := self.usual_code_field():
            return usual
        others = [name for name in self.field_names if name.lower() not in ("fid", "id", "objectid", "ogc_fid")]
        if len(others) != 1:
            raise LandsightError(
                f"Set {parameter} to the field of {self.name} that holds the classes. "
                f"Its fields are: {', '.join(self.field_names) or 'none'}."
            )
        return others[0]

    def notes(self, fields: Sequence[str], uncoded: int) -> list[str]:
        notes = [tr("Codes come from the field {field} of {layer}.", field=name, layer=self.name) for name in fields]
        return notes + [tr("Features without a code (NULL or empty): {count}.", count=uncoded)] * bool(uncoded)
