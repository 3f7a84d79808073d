"""Vector layers as the core sees them: batches of shapely geometries with columns of plain values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import LandsightError
from ..language import tr
from ..progress import SILENT, Progress
from ..qml import categorised_field, field_styles
from ..style import Style
from .grid import Bounds

BATCH = 10_000  # features that are read at a time
# Features are written in smaller chunks, so that making one chunk and writing the one before overlap evenly.
CHUNK = 2000


@dataclass(frozen=True)
class Batch:
    """Some features: a geometry for each, and a list of values for each field that was asked for."""

    geometries: np.ndarray  # None where a feature has none
    columns: list[list[Any]]  # None for NULL


class Features(ABC):
    """A vector layer that can be read in batches, whether it comes from QGIS or straight from a file."""

    name: str
    crs: str  # WKT; empty when unknown
    kind: str  # polygon, point, line or table
    field_names: list[str]
    bounds: Bounds | None
    count: int  # for progress; 0 when unknown
    files: list[str]  # that it is read from, and that no output may replace
    qml: str = ""  # the style that the user sees, as QGIS writes it

    @abstractmethod
    def batches(
        self,
        fields: Sequence[str],
        crs: str = "",
        near: Bounds | None = None,
        progress: Progress = SILENT,
        geometry: bool = True,
    ) -> Iterator[Batch]:
        """Yields the features with the values of `fields`, transformed into `crs` if that is given.

        Features far from `near` may be skipped. If `geometry` is false, the geometries may be left out.
        """

    def read(
        self, fields: Sequence[str], crs: str = "", near: Bounds | None = None, progress: Progress = SILENT
    ) -> Batch:
        """Reads all the batches into one."""
        geometries = [np.empty(0, object)]
        columns: list[list[Any]] = [[] for _ in fields]
        for batch in self.batches(fields, crs, near, progress):
            geometries.append(batch.geometries)
            for index, column in enumerate(columns):
                column.extend(batch.columns[index])
        return Batch(np.concatenate(geometries), columns)

    def style_of(self, field: str) -> Style:
        """The names and colours that the user sees for a field's values, and which values the style hides."""
        styles = {self.find_field(name): style for name, style in field_styles(self.qml).items()}
        return styles.get(self.find_field(field) or field, Style())

    def styled_field(self) -> str | None:
        """The field by whose categories the layer is coloured, or None."""
        return self.find_field(categorised_field(self.qml))

    def find_field(self, wanted: str) -> str | None:
        """The layer's own spelling of a field's name, or None. An exact match beats one in another case."""
        if wanted in self.field_names:
            return wanted
        return next((name for name in self.field_names if name.lower() == wanted.lower()), None)

    def require_field(self, wanted: str) -> str:
        """The layer's own spelling of a field's name. If there is no such field, the error lists those it has."""
        found = self.find_field(wanted)
        if found is None:
            raise LandsightError(
                tr(
                    "{name} has no field '{wanted}'. Its fields are: {fields}.",
                    name=self.name,
                    wanted=wanted,
                    fields=", ".join(self.field_names),
                )
            )
        return found
