"""Vector layers as the core sees them: batches of shapely geometries with columns of plain values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import LandsightError
from ..progress import SILENT, Progress
from .grid import Bounds

BATCH = 10_000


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
