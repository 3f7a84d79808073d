"""What only the nodes of another tool's graph show: which family it is from, and how its output is made."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Families whose own software brings the pixels to ImageNet's mean and deviation, outside the graph.
# Each is known by how the names of its weights begin.
_IMAGENET_FAMILIES = {"SegFormer": "segformer.encoder.", "mmsegmentation": "decode_head.conv_seg."}
# These operators move values about or change their type, so the meaning stays that of their first input.
_KEEP_MEANING = ("Cast", "Identity", "Reshape", "Resize", "Slice", "Squeeze", "Transpose", "Unsqueeze", "Upsample")


@dataclass(frozen=True)
class GraphFacts:
    """Both fields are empty where the graph does not show them."""

    imagenet_family: str = ""
    last_operator: str = ""  # the one that gives the output its meaning, such as Sigmoid or ArgMax


def read_graph_facts(path: Path, input_name: str, output_name: str) -> GraphFacts:
    """Looks through a model's graph."""
    try:
        import onnx

        graph = onnx.load(path, load_external_data=False).graph
    except Exception:  # ONNX Runtime runs a model without the onnx package too.
        return GraphFacts()
    return GraphFacts(_imagenet_family(graph, input_name), _last_operator(graph, output_name))


def _imagenet_family(graph: Any, input_name: str) -> str:
    readers = {node.op_type for node in graph.node if input_name in node.input}
    if not readers <= {"Conv", "Shape"}:
        return ""  # Its author may have put the scaling into the graph.
    for family, prefix in _IMAGENET_FAMILIES.items():
        if any(tensor.name.startswith(prefix) for tensor in graph.initializer):
            return family
    return ""


def _last_operator(graph: Any, output_name: str) -> str:
    producer_of = {name: node for node in graph.node for name in node.output}
    node = producer_of.get(output_name)
    while node is not None and node.op_type in _KEEP_MEANING:
        node = producer_of.get(node.input[0])
    return "" if node is None else str(node.op_type)
