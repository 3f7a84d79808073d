"""Writes a copy of a model that the Deepness plugin loads.

Deepness takes its tile size from the graph, so the size must be fixed and square. It feeds float32 NCHW tiles of 8-bit
pixels divided by 255, and wants NCHW probabilities. The copy does everything else inside its graph.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..errors import LandsightError
from ..language import tr
from ..quantisation.node_list import NodeList
from .description import DEEPNESS_TILE, Description
from .input_scaling import WHITE
from .network import Network
from .variant_graph import add_background, add_model_input, add_score_planes, load_for_labels

_INPUT = "landsight_image"
_OUTPUT = "landsight_probabilities"
_MOST_OVERLAP = 50  # per cent of a tile


def write_for_deepness(network: Network, description: Description, bands: Sequence[int], target: Path) -> None:
    """Writes the copy of a configured network. `bands` has the image's band for each channel, or 0 for none."""
    input_spec, output_spec = network.input_spec, network.output_spec
    side = input_spec.height or input_spec.width or DEEPNESS_TILE
    if input_spec.width not in (None, side) or output_spec.meaning == "labels":
        raise LandsightError(
            tr(
                "Deepness needs a model that takes square tiles and returns scores, and this one does not. Leave "
                "DEEPNESS out."
            )
        )
    model, scores = load_for_labels(network.path, input_spec, output_spec)
    builder = NodeList(model.graph)
    image_bands = _add_input(builder, network, bands)
    builder.nodes.extend(copy.deepcopy(node) for node in model.graph.node)
    value = add_score_planes(builder, scores, np.array([side, side], np.int64), input_spec, output_spec)
    channels = output_spec.channels
    # Loading has cut off a last softmax.
    if output_spec.meaning == "logits" or scores != output_spec.name:
        value = builder.add("Softmax", value, axis=1) if channels > 1 else builder.add("Sigmoid", value)
    if output_spec.meaning == "independent":
        value = add_background(builder, value, 1, description.threshold)
        channels += 1
    builder.add("Identity", value, output=_OUTPUT)
    output_side = side - 2 * output_spec.margin
    builder.finish(
        helper.make_tensor_value_info(_INPUT, TensorProto.FLOAT, [input_spec.batch, image_bands, side, side]),
        helper.make_tensor_value_info(
            _OUTPUT, TensorProto.FLOAT, [input_spec.batch, channels, output_side, output_side]
        ),
    )
    overlap = min(2 * 100 * (network.halo + output_spec.margin) / side, _MOST_OVERLAP)
    metadata = replace(description, mean=(), std=(), tile=side, overlap=overlap).deepness_metadata()
    # Deepness sets each probability below this to 0, before it takes the highest.
    metadata["seg_thresh"] = json.dumps(description.threshold if channels == 1 else 0.0)
    helper.set_model_props(model, metadata)
    onnx.save(model, target)


def _add_input(builder: NodeList, network: Network, bands: Sequence[int]) -> int:
    """Adds the nodes that put the image's bands in the model's order and scale them. Returns the number of bands."""
    image_bands = sorted(set(bands) - {0})
    weights = np.zeros((len(bands), len(image_bands), 1, 1), np.float32)
    for channel, band in enumerate(bands):
        if band:
            weights[channel, image_bands.index(band)] = WHITE * network.scaling.gain[channel]
    value = builder.add("Conv", _INPUT, weights, np.array(network.scaling.bias, np.float32))
    if network.input_spec.dtype == "uint8":
        value = builder.add("Round", value)
    if network.input_spec.channels_last:
        value = builder.add("Transpose", value, perm=[0, 2, 3, 1])
    add_model_input(builder, value, network.input_spec)
    return len(image_bands)
