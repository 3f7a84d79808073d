"""The child process that runs ONNX Runtime.

Here its DLLs cannot clash with Qt's, a driver fault cannot take QGIS down, and GPU memory is freed at the end.
"""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import IO

import numpy as np

from ..progress import Progress
from ..runtime.imports import require
from ..runtime.service import Reply, serve
from ..runtime.subprocesses import Message
from .description import read_description
from .network import Network
from .signature import InputScaling


class _Worker:
    network: Network

    def open(self, given: Message, _: list[np.ndarray], progress: Progress) -> Reply:
        network = self.network = Network(Path(given["model"]), given["device"], given["threads"])
        facts = {"device": network.device, "fallback": network.fallback, "metadata": network.metadata}
        return facts | {"intake": asdict(network.input_spec)}, []

    def configure(self, given: Message, samples: list[np.ndarray], progress: Progress) -> Reply:
        network = self.network
        network.configure(InputScaling(**given["feed"]), samples)
        why_exact = network.try_variant(samples, given["digest"]) if given["fast"] else ""
        checked = str(network.checked) if network.variant is not None else ""
        return {
            "answer": asdict(network.output_spec),
            "halo": network.halo,
            "why_exact": why_exact,
            "checked": checked,
        }, []

    def label(self, given: Message, arrays: list[np.ndarray], progress: Progress) -> Reply:
        results = self.network.label(arrays[0], given["confidence"])
        return {"tile": self.network.tile}, results

    def optimise(self, given: Message, samples: list[np.ndarray], progress: Progress) -> Reply:
        require("onnx")
        from .variants import make_variants, write_described

        network, target = self.network, Path(given["target"])
        write_described(network.path, read_description(given["metadata"], target.name), target)
        network.path = target
        return {"variants": make_variants(network, samples, progress)}, []


def main(requests: IO[bytes], replies: IO[bytes]) -> None:
    worker = _Worker()
    serve(requests, replies, {name: getattr(worker, name) for name in ("open", "configure", "label", "optimise")})
