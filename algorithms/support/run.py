"""One run of an algorithm: its parameter values as plain Python, its progress and its destinations."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingAlgorithm, QgsProcessingContext, QgsProcessingFeedback, QgsProperty
from qgis.PyQt.QtCore import QVariant

from ...core.errors import LandsightError
from ...core.geo.features import Features
from ...core.geo.session import close_handles
from ...core.input_files import Watch
from ...core.labels.classmap import ClassMap, read_class_map
from ...core.labels.tables import parse_number
from ...core.language import tr
from ...core.outputs import Outputs
from ...core.progress import Progress
from ...core.rasters.damage import require_whole
from ...core.rasters.raster import Raster, require_readable
from ...core.runtime.cluster import Cluster, connect
from .destinations import Destinations
from .layer_features import LayerFeatures
from .parameter_types import flattened
from .web_map import WebMap

if TYPE_CHECKING:
    from .layers import Layer


class Run:
    """What an algorithm's `work` is given. Each reading method takes the name of a parameter.

    It is a context manager. Entering claims the outputs, and leaving without an error publishes them.
    """

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[Any, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        layers: dict[str, list[Layer]],
    ) -> None:
        self._algorithm = algorithm
        self._parameters = parameters
        self._context = context
        self._layers = layers
        self._watches: list[Watch] = []
        self.progress = Progress(
            info=feedback.pushInfo,
            warn=feedback.pushWarning,
            status=feedback.setProgressText,
            on_fraction=partial(_report, feedback, self._watches),
            is_cancelled=feedback.isCanceled,
        )

    def __enter__(self) -> Run:
        vector_inputs = [layer for layer in self._all_layers() if isinstance(layer, LayerFeatures)]
        with ExitStack() as stack:
            self.outputs = stack.enter_context(Outputs(self._input_files()))
            self.destinations = Destinations(
                self._algorithm, self._parameters, self._context, self.outputs, self.progress, inputs=vector_inputs
            )
            # These run in reverse: files are closed, sinks written, and only then drafts published.
            # So a run that is cancelled at the very end still publishes nothing.
            stack.push(self._finish_unless_failed)
            stack.callback(close_handles)
            self.add_inputs(layer for layer in self._all_layers() if isinstance(layer, Raster | Features))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _finish_unless_failed(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            for watch in self._watches:
                watch.require_unchanged()
            self.destinations.finish()

    def add_inputs(self, layers: Iterable[Raster | Features]) -> None:
        """Checks that these layers' files are whole, and protects them from the outputs.

        The run fails if a raster's files change before it ends. Vector layers watch their own files as they are read.
        Call it for layers that are opened during the run, such as the sheets in a folder.
        """
        raster_files: list[str] = []
        vector_files: list[str] = []
        for layer in layers:
            (raster_files if isinstance(layer, Raster) else vector_files).extend(layer.files)
        files = list(dict.fromkeys(raster_files + vector_files))
        self.outputs.protect(files)
        require_whole(files)
        self._watches.append(Watch(raster_files))

    def _all_layers(self) -> Iterator[Layer]:
        for layers in self._layers.values():
            yield from layers

    def _input_files(self) -> list[str | Path]:
        """The files that the run reads, which no output may replace."""
        files: list[str | Path] = []
        for layer in self._all_layers():
            if isinstance(layer, Path):
                files.append(layer)
            elif not isinstance(layer, WebMap):
                files += layer.files
        for definition in self._algorithm.parameterDefinitions():
            if definition.type() == "file" and (path := self.path(definition.name())):
                files.append(path)
        return files

    def layers(self, name: str) -> list[Any]:
        """The layers of a parameter, of which there must be at least one."""
        if not self._layers.get(name):
            raise LandsightError(tr("{name} is empty. Choose at least one layer.", name=name))
        self._layers[name] = [self._fetched(layer) for layer in self._layers[name]]
        return self._layers[name]

    def _fetched(self, layer: Layer) -> Layer:
        """A web map as the raster of its download, which is deleted once the run has succeeded."""
        if not isinstance(layer, WebMap):
            return layer
        self.outputs.held.enter_context(_deleted_unless_failed(layer.folder()))
        return layer.fetch(self.progress)

    def optional_layer(self, name: str) -> Raster | Features | None:
        """A raster or vector layer, or None if unset."""
        return self.layer(name) if self._layers.get(name) else None

    def layer(self, name: str) -> Raster | Features:
        """A raster or vector layer that must be given."""
        layer: Raster | Features = self.layers(name)[0]
        return layer

    def rasters(self, name: str) -> list[Raster]:
        """The layers of a parameter, all of which must be rasters."""
        for layer in self.layers(name):
            if not isinstance(layer, Raster):
                raise LandsightError(
                    tr("{name} must be rasters, but {layer} is a vector layer.", name=name, layer=layer.name)
                )
        return self.layers(name)

    def raster(self, name: str = "INPUT") -> Raster:
        """A raster that must be given."""
        return self.rasters(name)[0]

    def features(self, name: str) -> LayerFeatures:
        """A vector input that `Form.features` declared."""
        features: LayerFeatures = self.layers(name)[0]
        return features

    def _value(self, name: str) -> Any:
        """The parameter's value or else its default, and None if neither is set."""
        value = self._parameters.get(name)
        if isinstance(value, QgsProperty):
            value, _ = value.value(self._context.expressionContext())
        if _is_set(value):
            return value
        default = self._algorithm.parameterDefinition(name).defaultValue()
        return default if _is_set(default) else None

    def _items(self, name: str) -> list[str]:
        """The parameter's one or several values, each as text."""
        value = self._value(name)
        if value is None:
            return []
        return [str(item) for item in flattened(value)]

    def text(self, name: str) -> str:
        """Text or a choice, without spaces around it, or "" if unset."""
        value = self._value(name)
        return "" if value is None else str(value).strip()

    def path(self, name: str) -> Path | None:
        """An absolute path, or None if unset."""
        text = self.text(name)
        return Path(text).absolute() if text else None

    def flag(self, name: str) -> bool:
        """Whether a box is ticked."""
        return self._algorithm.parameterAsBoolean(self._parameters, name, self._context)

    def number(self, name: str) -> float | None:
        """A number, or None if unset."""
        numbers = self.numbers(name)
        return numbers[0] if numbers else None

    def optional_integer(self, name: str) -> int | None:
        """A whole number, or None if unset."""
        integers = self.integers(name)
        return integers[0] if integers else None

    def integer(self, name: str) -> int:
        """A whole number, from a parameter that has a default."""
        return self.integers(name)[0]

    def numbers(self, name: str) -> tuple[float, ...]:
        """Any count of numbers, from a list or from text such as 0.2,0.5."""
        numbers = []
        for item in self._items(name):
            for word in _split_numbers(item):
                number = parse_number(word)
                if number is None:
                    raise LandsightError(
                        tr(
                            "{name} must be numbers separated by commas, not '{value}'.",
                            name=name,
                            value=self._value(name),
                        )
                    )
                numbers.append(number)
        return tuple(numbers)

    def integers(self, name: str) -> tuple[int, ...]:
        """Any count of whole numbers."""
        numbers = self.numbers(name)
        if not all(number.is_integer() for number in numbers):
            raise LandsightError(tr("{name} must be whole numbers, not '{value}'.", name=name, value=self._value(name)))
        return tuple(map(int, numbers))

    def names(self, name: str, known: Sequence[str]) -> list[str]:
        """Names without repeats, from a list or from text that is split at semicolons and commas.

        A name in `known` is taken as it is, even if it holds a comma or ends in a space.
        """
        names = []
        for item in self._items(name):
            parts = [item] if item in known else re.split("[;,]", item)
            for part in parts:
                if part.strip():
                    names.append(part if part in known else part.strip())
        return list(dict.fromkeys(names))

    def class_map(self) -> ClassMap | None:
        """The table in the file CLASS_MAP, or None if unset."""
        path = self.path("CLASS_MAP")
        return read_class_map(path) if path else None

    @contextmanager
    def cluster(self) -> Iterator[Cluster | None]:
        """Connects to SCHEDULER and checks that each worker can read the rasters. Yields None if it is unset."""
        rasters = [layer for layer in self._all_layers() if isinstance(layer, Raster)]
        with connect(self.text("SCHEDULER")) as cluster:
            if cluster:
                cluster.require_on_each_worker(require_readable, rasters)
            yield cluster


def _report(feedback: QgsProcessingFeedback, watches: list[Watch], fraction: float) -> None:
    """Shows the progress, and looks at the inputs. As a method, it would keep the run and its layers alive."""
    feedback.setProgress(100 * fraction)
    for watch in watches:
        watch.look_now_and_then()


@contextmanager
def _deleted_unless_failed(folder: Path) -> Iterator[None]:
    yield
    shutil.rmtree(folder, ignore_errors=True)


def _is_set(value: object) -> bool:
    """Whether a parameter has a value. QGIS gives NULL as a QVariant."""
    return value is not None and type(value) is not QVariant and value not in ("", [])


def _split_numbers(text: str) -> list[str]:
    """Splits text at commas and spaces, or at semicolons if it has any, so that decimal commas work.

    >>> _split_numbers("[0.2, 0.5]"), _split_numbers("0,2;0,5")
    (['0.2', '0.5'], ['0,2', '0,5'])
    """
    text = text.strip("[]() ")
    separator = r"\s*;\s*" if ";" in text else r"[,\s]+"
    return [word for word in re.split(separator, text) if word]
