"""One run of an algorithm: its parameter values as plain Python, its progress and its destinations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingAlgorithm, QgsProcessingContext, QgsProcessingFeedback, QgsProperty
from qgis.PyQt.QtCore import QVariant

from ...core.errors import LandsightError
from ...core.geo.features import Features
from ...core.geo.session import close_handles
from ...core.labels.classmap import ClassMap, read_class_map
from ...core.labels.tables import parse_number
from ...core.outputs import Outputs
from ...core.progress import Progress
from ...core.rasters.raster import Raster, require_readable
from ...core.runtime.cluster import Cluster, connect
from .destinations import Destinations
from .form import flattened
from .layers import LayerFeatures

if TYPE_CHECKING:
    from .layers import Layer


class Run:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[Any, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        layers: dict[str, list[Layer]],
    ) -> None:
        self._algorithm, self._parameters, self._context, self._layers = algorithm, parameters, context, layers
        self.progress = Progress(
            feedback.pushInfo,
            feedback.pushWarning,
            feedback.setProgressText,
            lambda fraction: feedback.setProgress(100 * fraction),
            feedback.isCanceled,
        )

    def __enter__(self) -> Run:
        every = [layer for layers in self._layers.values() for layer in layers]
        paths = [self.path(d.name()) for d in self._algorithm.parameterDefinitions() if d.type() == "file"]
        files = [file for layer in every for file in ([layer] if isinstance(layer, Path) else layer.files)]
        with ExitStack() as stack:
            self.outputs = stack.enter_context(Outputs([*files, *filter(None, paths)]))
            tables = [layer for layer in every if isinstance(layer, LayerFeatures)]
            self.destinations = Destinations(
                self._algorithm, self._parameters, self._context, self.outputs, self.progress, tables
            )
            # Last in, first out: a run cancelled at the very end still publishes nothing.
            stack.push(lambda kind, *_: None if kind else self.destinations.finish())
            stack.callback(close_handles)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def layers(self, name: str) -> list[Any]:
        if not self._layers.get(name):
            raise LandsightError(f"{name} is empty. Choose at least one layer.")
        return self._layers[name]

    def optional_layer(self, name: str) -> Raster | Features | None:
        return self.layer(name) if name in self._layers else None

    def layer(self, name: str) -> Raster | Features:
        layer: Raster | Features = self.layers(name)[0]
        return layer

    def rasters(self, name: str) -> list[Raster]:
        if others := [layer for layer in self.layers(name) if not isinstance(layer, Raster)]:
            raise LandsightError(f"{name} must be rasters, but {others[0].name} is a vector layer.")
        return self.layers(name)

    def raster(self, name: str = "INPUT") -> Raster:
        return self.rasters(name)[0]

    def features(self, name: str) -> LayerFeatures:
        features: LayerFeatures = self.layers(name)[0]
        return features

    def _value(self, name: str) -> Any:
        """None when unset."""
        value, default = self._parameters.get(name), self._algorithm.parameterDefinition(name).defaultValue()
        if isinstance(value, QgsProperty):
            value = value.value(self._context.expressionContext())[0]
        return next(
            (v for v in (value, default) if v is not None and type(v) is not QVariant and v not in ("", [])), None
        )

    def text(self, name: str) -> str:
        value = self._value(name)
        return "" if value is None else str(value).strip()

    def path(self, name: str) -> Path | None:
        return Path(text).absolute() if (text := self.text(name)) else None

    def flag(self, name: str) -> bool:
        return self._algorithm.parameterAsBoolean(self._parameters, name, self._context)

    def number(self, name: str) -> float | None:
        return next(iter(self.numbers(name)), None)

    def optional_integer(self, name: str) -> int | None:
        return next(iter(self.integers(name)), None)

    def integer(self, name: str) -> int:
        return self.integers(name)[0]

    def numbers(self, name: str) -> tuple[float, ...]:
        """From a list, or from text split at commas and spaces; at semicolons, if it has any, so that 0,2;0,5 works."""
        value = self._value(name)
        items = [] if value is None else flattened(value)
        texts = [str(item).strip("[]() ") for item in items]
        words = [word for text in texts for word in re.split(r"\s*;\s*" if ";" in text else r"[,\s]+", text) if word]
        numbers = tuple(number for word in words if (number := parse_number(word)) is not None)
        if len(numbers) < len(words):
            raise LandsightError(f"{name} must be numbers separated by commas, not '{value}'.")
        return numbers

    def integers(self, name: str) -> tuple[int, ...]:
        numbers = self.numbers(name)
        if not all(number.is_integer() for number in numbers):
            raise LandsightError(f"{name} must be whole numbers, not '{self._value(name)}'.")
        return tuple(map(int, numbers))

    def names(self, name: str, known: Sequence[str]) -> list[str]:
        """From a list, or from text split at semicolons or commas, unless it is itself one of the known names."""
        value = self._value(name)
        items = [] if value is None else flattened(value)
        parts = (part for item in map(str, items) for part in ([item] if item in known else re.split("[;,]", item)))
        return list(dict.fromkeys(part if part in known else part.strip() for part in parts if part.strip()))

    def class_map(self) -> ClassMap | None:
        path = self.path("CLASS_MAP")
        return read_class_map(path) if path else None

    @contextmanager
    def cluster(self) -> Iterator[Cluster | None]:
        rasters = [layer for layers in self._layers.values() for layer in layers if isinstance(layer, Raster)]
        with connect(self.text("SCHEDULER")) as cluster:
            if cluster:
                cluster.require_on_each_worker(require_readable, rasters)
            yield cluster
