"""The child process that builds the graphs and computes features, so that ONNX is never loaded into QGIS."""

from __future__ import annotations

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..inference.description import Description, read_description
from ..inference.sessions import open_session
from ..progress import Progress
from ..runtime.imports import MissingPackage, require
from ..runtime.service import Handler, serve
from .messages import DescribeModel, Layout, Measure, Prepare, Recipe, WriteModel


class _Worker:
    """Has a method for each request in `messages`. Each imports `graph` late, so that a missing package is named."""

    def __init__(self) -> None:
        self._sessions: dict[Recipe, Any] = {}

    def describe_model(self, request: DescribeModel, progress: Progress) -> Description:
        model = require("onnx").load(request.model)
        return read_description({entry.key: entry.value for entry in model.metadata_props}, request.model.name)

    def prepare(self, request: Prepare, progress: Progress) -> Layout:
        onnx = require("onnx")
        from .graph import Graph

        graph = Graph(request.recipe)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "features.onnx")
            onnx.save(graph.for_fitting(), path)
            self._sessions[request.recipe] = open_session(path, "cpu", request.threads)
        return graph.layout

    def measure(self, request: Measure, progress: Progress) -> np.ndarray:
        from .graph import PIXELS, at_pixels

        pixels = np.moveaxis(request.chip, 2, 0)[None].astype(np.float32, order="C") / 255
        fine, coarse = self._sessions[request.recipe].run(None, {PIXELS: pixels})
        return at_pixels(fine[0], coarse[0], request.rows, request.columns)

    def write_model(self, request: WriteModel, progress: Progress) -> None:
        onnx = require("onnx")
        from .graph import Graph

        model = Graph(request.recipe).for_mapping(request.head)
        onnx.helper.set_model_props(model, request.description.to_metadata())
        request.path.write_bytes(model.SerializeToString())


def main(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Answers requests until the parent ends."""
    # These load while the parent reads the labels. If one is missing, the first request says so.
    with suppress(MissingPackage):
        require("onnxruntime")
        require("onnx")
    worker = _Worker()
    serve(
        requests,
        replies,
        Handler(DescribeModel, worker.describe_model),
        Handler(Prepare, worker.prepare),
        Handler(Measure, worker.measure),
        Handler(WriteModel, worker.write_model),
    )
