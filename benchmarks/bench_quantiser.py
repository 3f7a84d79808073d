"""Measures what each step of the INT8 quantiser gains, on ground that it was not calibrated on."""

from __future__ import annotations

import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
from common import OUT
from onnxruntime import quantization
from timing import judge
from trained_models import LEARNT_ZONES, trained_mobilenet, trained_resnet50, zones

from landsight.core.inference.agreement import compare
from landsight.core.inference.network import Network
from landsight.core.inference.sessions import open_session
from landsight.core.inference.signature import InputScaling
from landsight.core.inference.variant_graph import give_labels, load_for_labels, take_pixels
from landsight.core.inference.variants import _int8_candidates
from landsight.core.package import SHIPPED_MODEL
from landsight.core.quantisation import quantising

# In each of three other zones, the first column of the square with the most trees.
UNSEEN = {"Z2": 1664, "Z5": 0, "Z6": 0}
UNSEEN_SIDE = 832
CALIBRATION_CHIPS = 6
# Each of these functions is left out in turn.
STEPS = ("equalise", "round_weights", "residual_branches", "fold_stems", "fold_scaling")


class Study:
    """One model, with its calibration chips and its float32 map of the unseen ground."""

    def __init__(self, model: Path, data: Path) -> None:
        learnt = [np.moveaxis(zone.pixels, 0, 2) for zone in zones(data, LEARNT_ZONES)]
        self.network = Network(model, "cpu", threads=1)
        self.network.configure(InputScaling("uint8", [1 / 255] * 4, [0.0] * 4), [image[:192, :192] for image in learnt])
        side, rng = self.network.chip_shape.side, np.random.default_rng(0)
        self.chips = []
        for index in range(CALIBRATION_CHIPS):
            image = learnt[index % len(learnt)]
            top, left = rng.integers(0, np.array(image.shape[:2]) - side)
            self.chips.append(image[top : top + side, left : left + side])
        self.unseen = [
            np.moveaxis(zone.pixels, 0, 2)[:UNSEEN_SIDE, left : left + UNSEEN_SIDE]
            for zone, left in zip(zones(data, tuple(UNSEEN)), UNSEEN.values(), strict=True)
        ]
        start = time.process_time()
        scores = [self.network.scores([tile])[0] for tile in self.unseen]
        self.seconds = time.process_time() - start
        self.exact = [score.argmax(0) for score in scores]

    def plain(self) -> onnx.ModelProto:
        """ONNX Runtime's quantiser alone, with the settings that it advises for x86."""
        network = self.network
        model, _ = load_for_labels(network.path, network.input_spec, network.output_spec)
        feeds = [{network.input_spec.name: network.scaled(chip[None])} for chip in self.chips]
        with quantising._without_advice():
            quantization.quantize_static(
                quantising.simplified(model),
                OUT / "plain.onnx",
                quantising._Reader(feeds),
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
            )
        model = onnx.load(OUT / "plain.onnx")
        take_pixels(model, network.input_spec, network.scaling)
        give_labels(model, network.input_spec, network.output_spec, threshold=0.5)
        return model

    def without(self, *steps: str) -> onnx.ModelProto:
        """Landsight's first candidate, with these steps left out."""
        with ExitStack() as stack:
            for step in steps:
                stack.enter_context(patch.object(quantising, step, return_value={}))
            return next(_int8_candidates(self.network, self.chips))

    def changed(self, title: str, variant: onnx.ModelProto) -> float:
        """Prints how a variant does, and returns the share of the pixels that it changes."""
        onnx.save(variant, OUT / "variant.onnx")
        session = open_session(OUT / "variant.onnx", "cpu", threads=1)
        start = time.process_time()
        fast = self.network.variant_labels(session, self.unseen)
        speed_up = self.seconds / (time.process_time() - start)
        found = compare(self.exact, fast, None)
        worst = 1 - min(found.by_channel.values())
        print(f"       {title:28} changes {1 - found.overall:.2%}, and {worst:5.1%} of a class; {speed_up:.2f}x")
        return 1 - found.overall


def quantiser(data: Path) -> None:
    """Three networks, with each step left out in turn, and with ONNX Runtime's quantiser alone."""
    for model in (SHIPPED_MODEL, trained_mobilenet(data), trained_resnet50(data)):
        study = Study(model, data)
        plain = study.changed("quantize_static", study.plain())
        whole = study.changed("all steps but narrow", study.without("narrow"))
        study.changed("all steps", study.without())
        for step in STEPS:
            study.changed(f"nor {step}", study.without("narrow", step))
        judge(f"{model.stem}: changed pixels, plain / ours", plain / whole, "x", at_least=1)


BENCHMARKS = [quantiser]
