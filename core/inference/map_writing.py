"""Writes the records of labelled windows as a class raster and a confidence raster."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ..geo.grid import Window
from ..rasters.origin import image_record
from ..rasters.raster import LEARNT_GROUND
from ..rasters.writing import ClassWriter, class_storage, measure_writer
from .description import LEARNT_HEAD
from .imagery import Imagery
from .labelling import NO_CHANNEL
from .predictor import Predictor


def write_map(
    records: Iterable[tuple[Window, bytes]],
    output: Path,
    confidence: Path | None,
    *,
    predictor: Predictor,
    imagery: Imagery,
    model_name: str,
) -> None:
    """Writes each window as its record arrives. `LabelledWindow` says what a record holds."""
    legend = predictor.legend()
    grid = imagery.raster.grid
    dtype, nodata = class_storage(legend)
    class_of_channel = np.full(256, nodata, dtype)
    class_of_channel[: len(legend)] = list(legend)
    # A model that returns labels does not say how many classes it has, so the map has to show it.
    count_is_unknown = predictor.output_spec.meaning == "labels"
    occurs = np.zeros(256, bool)
    is_learnt = predictor.description.architecture == LEARNT_HEAD
    about = {
        "method": "learnt from labels" if is_learnt else "segmentation network",
        **image_record(imagery.raster),
        "model": model_name,
        "bands": ",".join(map(str, imagery.bands)),
        "scaling": imagery.levels.rule.english if imagery.levels else "none",
    }
    if predictor.description.learnt_ground:
        about[LEARNT_GROUND] = predictor.description.learnt_ground
    with ExitStack() as stack:
        writer = stack.enter_context(ClassWriter(output, grid, legend, about))
        confidence_writer = stack.enter_context(measure_writer(confidence, grid, about)) if confidence else None
        for window, record in records:
            if not record:
                continue
            data = zlib.decompress(record)
            size = window.height * window.width
            writer.write(window, _recoded(data[:size], class_of_channel).reshape(window.shape))
            if confidence_writer:
                confidence_writer.write(window, np.frombuffer(data, np.float32, offset=size).reshape(window.shape))
            if count_is_unknown:
                occurs[np.frombuffer(data, np.uint8, size)] = True
        if count_is_unknown:
            classes_found = np.flatnonzero(occurs[:NO_CHANNEL]) + 1
            last = max([1, *predictor.description.classes, *classes_found])
            writer.name_classes({value: entry for value, entry in legend.items() if value <= last})


def _recoded(channels: bytes, class_of_channel: np.ndarray) -> np.ndarray:
    if class_of_channel.dtype == np.uint8:
        return np.frombuffer(channels.translate(class_of_channel.tobytes()), np.uint8)  # far quicker than indexing
    return class_of_channel.take(np.frombuffer(channels, np.uint8))
