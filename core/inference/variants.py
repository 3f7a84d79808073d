"""Makes a model's fast variants: INT8 for the CPU, float16 for CUDA.

A variant takes NHWC tiles as they are read and returns Byte labels: scaling and argmax are inside the graph.
"""

from __future__ import annotations

import copy
import json
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter
from onnxruntime.transformers import float16
from onnxruntime.transformers.onnx_model import OnnxModel

from ..errors import LandsightError
from ..progress import Progress
from ..quantisation.calibration import emphasis_of
from ..quantisation.quantising import int8_candidates
from ..runtime.resume import file_hash
from .description import Description
from .network import VARIANT_KEY, Network, variant_path
from .sessions import open_session
from .signature import cut_off

MIN_OPSET = 13  # per-channel quantisation needs it


def write_described(source: Path, description: Description, target: Path) -> None:
    """A self-contained copy of a model, with any external weights inside, that carries this description."""
    model = onnx.load(source)
    known = {entry.key: entry.value for entry in model.metadata_props}
    helper.set_model_props(model, known | description.to_metadata())
    try:
        onnx.save(model, target)
    except ValueError as error:
        raise LandsightError(f"{source.name} is too large for one ONNX file, whose limit is 2 GB: {error}") from None


def make_variants(network: Network, samples: Sequence[np.ndarray], progress: Progress) -> dict[str, dict[str, Any]]:
    """Writes beside a configured network's file the variants that pass the check, and reports on each."""
    cropped = [sample[: network.input_spec.height, : network.input_spec.width] for sample in samples]
    chips, labels = _rarest_first(cropped, network)
    # Checked on other chips than it was calibrated on, where there are enough.
    every = 2 if len(chips) > 3 else 1
    check = chips[every - 1 :: every]
    identity = json.dumps({"source": file_hash(network.path), "feed": asdict(network.scaling)})
    feeds = [{network.input_spec.name: network.scaled(batch)} for _, batch in network.batches(chips[::every])]
    emphasis = emphasis_of([batch[..., 0] for _, batch in network.batches(labels[::every])])
    builders: dict[str, Callable[[onnx.ModelProto], Iterable[onnx.ModelProto]]] = {
        "int8": lambda model: int8_candidates(model, feeds, emphasis),
        "fp16": lambda model: [_halved(model)],
    }
    reports: dict[str, dict[str, Any]] = {}
    for index, (kind, candidates) in enumerate(builders.items()):
        path = variant_path(network.path, kind)
        try:
            model, scores = _without_final_softmax(network)
            for candidate in candidates(model):
                variant = _wrapped(candidate, scores, network)
                helper.set_model_props(variant, {VARIANT_KEY: identity})
                onnx.save(variant, path)
                reports[kind] = _trial(network, path, "cpu" if kind == "int8" else network.device, kind, check)
                if reports[kind]["passed"]:
                    break
        except OSError:
            raise
        except Exception as error:  # A graph that the converters cannot handle just goes without this variant.
            reports[kind] = {"passed": False, "problem": f"{type(error).__name__}: {error}"}
        if not reports[kind]["passed"]:
            path.unlink(missing_ok=True)
        progress.report((index + 1) / len(builders))
    return reports


def _rarest_first(chips: Sequence[np.ndarray], network: Network) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The chips, and their labels as one band, so that every other chip finds each class.

    A class that calibration misses has its values cut off.
    """
    labels = [network.label(chip)[0][..., None] for chip in chips]
    counts = np.array([np.bincount(found.ravel(), minlength=256) for found in labels])
    order = np.argsort(-(counts / counts.sum(0).clip(1)).sum(1), kind="stable")
    return [chips[index] for index in order], [labels[index] for index in order]


def _trial(network: Network, path: Path, device: str, kind: str, chips: Sequence[np.ndarray]) -> dict[str, Any]:
    session = open_session(path, device, network.threads, half=True)
    report = asdict(network.agreement(session, chips)) | {"speed_up": None}
    # Float16 on a CPU shows what it computes, but not how fast a GPU is.
    if device == network.device and (kind == "int8") == (device == "cpu"):
        runs: list[Callable[[], object]] = [
            lambda: network.label(chips[0]),
            lambda: network.variant_labels(session, chips[:1]),
        ]
        exact, fast = (min(_seconds(run) for _ in range(3)) for run in runs)
        report["speed_up"] = exact / fast
    return report


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _without_final_softmax(network: Network) -> tuple[onnx.ModelProto, str]:
    """The graph cut down to what the labels need, and the name of its one output."""
    model = onnx.load(network.path)
    if max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")) < MIN_OPSET:
        model = version_converter.convert_version(model, MIN_OPSET)
        model.ir_version = max(model.ir_version, 7)
    graph, output_spec = model.graph, network.output_spec
    output = copy.deepcopy(next(output for output in graph.output if output.name == output_spec.name))
    last = next((node for node in graph.node if output_spec.name in node.output), None)
    if last is not None and last.op_type == "Softmax" and output_spec.channels > 1:
        axis = next((attribute.i for attribute in last.attribute if attribute.name == "axis"), -1)
        if axis % 4 == output_spec.channel_axis:
            output.name = last.input[0]
    del graph.output[:]
    graph.output.append(output)
    # Old exporters list the weights as inputs too, which stops them from being treated as constants.
    kept = [copy.deepcopy(node) for node in graph.input if node.name == network.input_spec.name]
    del graph.input[:]
    graph.input.extend(kept)
    OnnxModel(model).prune_graph()
    return model, output.name


def _halved(model: onnx.ModelProto) -> onnx.ModelProto:
    logging.getLogger(float16.__name__).setLevel(logging.ERROR)
    halved = OnnxModel(float16.convert_float_to_float16(model, keep_io_types=True))
    halved.topological_sort()
    return halved.model


def _wrapped(model: onnx.ModelProto, scores: str, network: Network) -> onnx.ModelProto:
    graph, input_spec, output_spec, scaling = model.graph, network.input_spec, network.output_spec, network.scaling
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str | np.ndarray, output: str = "", **attributes: Any) -> str:
        names = []
        for given in inputs:
            if isinstance(given, np.ndarray):
                graph.initializer.append(numpy_helper.from_array(given, f"landsight_constant_{len(graph.initializer)}"))
            names.append(given if isinstance(given, str) else graph.initializer[-1].name)
        nodes.append(helper.make_node(operator, names, [output or f"landsight_{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    shape = (-1,) if input_spec.channels_last else (-1, 1, 1)
    value = "landsight_pixels" if input_spec.channels_last else add("Transpose", "landsight_pixels", perm=[0, 3, 1, 2])
    # A reshape to the same shape: without it ONNX Runtime moves the transpose past the scaling, which is
    # ten times as slow with the channels last.
    value = add("Reshape", value, np.array([0, 0, 0, -1]))
    value = add("Mul", add("Cast", value, to=TensorProto.FLOAT), np.array(scaling.gain, np.float32).reshape(shape))
    if any(scaling.bias):
        value = add("Add", value, np.array(scaling.bias, np.float32).reshape(shape))
    add("Cast", value, output=input_spec.name, to=helper.np_dtype_to_tensor_dtype(np.dtype(input_spec.dtype)))
    nodes.extend(copy.deepcopy(node) for node in graph.node)

    if output_spec.channels > 1:
        value = add("ArgMax", scores, axis=output_spec.channel_axis, keepdims=0)
    else:
        value = add("Squeeze", scores, np.array([output_spec.channel_axis])) if output_spec.channel_axis else scores
        if output_spec.meaning != "labels":
            limit = np.array(cut_off(output_spec.meaning, network.description.threshold), np.float32)
            value = add("GreaterOrEqual", add("Cast", value, to=TensorProto.FLOAT), limit)
    add("Cast", value, output="landsight_labels", to=TensorProto.UINT8)

    for field in (graph.node, graph.input, graph.output):
        del field[:]
    graph.node.extend(nodes)
    pixel_type = helper.np_dtype_to_tensor_dtype(np.dtype(scaling.dtype))
    graph.input.append(
        helper.make_tensor_value_info("landsight_pixels", pixel_type, [None, None, None, input_spec.channels])
    )
    graph.output.append(helper.make_tensor_value_info("landsight_labels", TensorProto.UINT8, [None, None, None]))
    return model
