"""The child process that runs ONNX Runtime.

Here its DLLs cannot clash with Qt's, a driver fault cannot take QGIS down, and GPU memory is freed at the end.
"""

from __future__ import annotations

from typing import IO

from ..progress import Progress
from ..runtime.imports import require
from ..runtime.service import Handler, serve
from .description import read_description
from .messages import (
    Configure,
    Configured,
    ExportForDeepness,
    Label,
    Labelled,
    Open,
    Opened,
    Optimise,
    Optimised,
    TryVariant,
    VariantTried,
)
from .network import Network


class _Worker:
    """Holds one network, and has a method for each request in `messages`."""

    network: Network

    def open(self, request: Open, progress: Progress) -> Opened:
        network = self.network = Network(request.model, request.device, request.threads, request.bands)
        return Opened(
            device=network.device,
            fallback=network.fallback,
            card=network.card,
            metadata=network.metadata,
            description=network.description,
            side_files=network.side_files,
            imagenet_family=network.graph_facts.imagenet_family,
            input_spec=network.input_spec,
        )

    def configure(self, request: Configure, progress: Progress) -> Configured:
        network = self.network
        network.configure(request.scaling, request.samples)
        return Configured(
            output_spec=network.output_spec,
            classes=network.description.classes,
            unused_names=network.unused_names,
            halo=network.halo + network.output_spec.margin,
            tile_limit=network.tile_limit,
            chip_shape=network.chip_shape,
        )

    def try_variant(self, request: TryVariant, progress: Progress) -> VariantTried:
        network = self.network
        why_exact = network.try_variant(request.chips, request.count, request.digest)
        agreement = "" if why_exact else str(network.variant_agreement)
        return VariantTried(agreement=agreement, why_exact=why_exact, tile_limit=network.tile_limit)

    def label(self, request: Label, progress: Progress) -> Labelled:
        return Labelled(self.network.label(request.pixels, request.confidence))

    def optimise(self, request: Optimise, progress: Progress) -> Optimised:
        # Imported late, because only this request and the next need the onnx package.
        require("onnx")
        from .variants import make_variants, write_described

        network = self.network
        write_described(network.path, read_description(request.metadata, request.target.name), request.target)
        network.path = request.target  # The variants belong to the copy.
        return Optimised(make_variants(network, request.samples, progress))

    def export_for_deepness(self, request: ExportForDeepness, progress: Progress) -> None:
        require("onnx")
        from .deepness import write_for_deepness

        write_for_deepness(self.network, request.description, request.bands, request.target)


def main(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Answers requests until the parent ends."""
    worker = _Worker()
    serve(
        requests,
        replies,
        Handler(Open, worker.open),
        Handler(Configure, worker.configure),
        Handler(TryVariant, worker.try_variant),
        Handler(Label, worker.label),
        Handler(Optimise, worker.optimise),
        Handler(ExportForDeepness, worker.export_for_deepness),
    )
