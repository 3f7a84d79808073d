"""Times the inference worker, fed from arrays, beside the plain tile loop. It needs neither GDAL nor QGIS.

It needs numpy, onnx and onnxruntime-gpu, and without a four-band model of your own also torch, to make a resnet50.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from plain_loop import TILE, plain_loop

# The package is loaded by its path, because its folder may have any name.
spec = importlib.util.spec_from_file_location("landsight", Path(__file__).resolve().parent.parent / "__init__.py")
sys.modules["landsight"] = importlib.util.module_from_spec(spec)

from landsight.core.inference.check_chips import KEPT_SIDE  # noqa: E402
from landsight.core.inference.description import Description  # noqa: E402
from landsight.core.inference.messages import (  # noqa: E402
    Configure,
    Configured,
    Label,
    Open,
    Opened,
    Optimise,
    TryVariant,
    VariantTried,
)
from landsight.core.inference.sessions import open_session  # noqa: E402
from landsight.core.inference.signature import InputScaling  # noqa: E402
from landsight.core.inference.tiling import Cut, cuts, default_tile  # noqa: E402
from landsight.core.legend import VEGETATION  # noqa: E402
from landsight.core.runtime.resume import file_hash  # noqa: E402
from landsight.core.runtime.service import LANES, Service  # noqa: E402
from landsight.core.training.recipe import with_architecture  # noqa: E402

BANDS = ("blue", "green", "red", "nir")
FIELD_SIDE = 400  # of the squares of one colour in the test image
CHIPS = 8  # that the worker calibrates and checks on
STRIDE = 16


def synthetic_image(size: int) -> np.ndarray:
    """Squares of colour with some grain, as bytes of shape (size, size, bands)."""
    rng = np.random.default_rng(0)
    fields = size // FIELD_SIDE + 1
    colours = rng.integers(40, 200, (fields, fields, len(BANDS)), np.uint8)
    plain = colours.repeat(FIELD_SIDE, 0).repeat(FIELD_SIDE, 1)[:size, :size]
    return plain + rng.integers(0, 30, plain.shape, np.uint8)


def make_resnet50(path: Path, image: np.ndarray, steps: int) -> None:
    """Writes a briefly trained model that describes itself as one of Landsight's."""
    from paper_network import write_trained

    description = with_architecture(Description(bands=BANDS, pixel_size=0.6, classes=VEGETATION), "resnet50")
    write_trained(path, image, steps, description.to_metadata())


def chips_of(image: np.ndarray, side: int) -> list[np.ndarray]:
    """Chips along the image's diagonal."""
    starts = np.linspace(0, max(min(image.shape[:2]) - side, 0), CHIPS).astype(int)
    return [image[start : start + side, start : start + side] for start in starts]


def load_model(worker: Service, model: Path, image: np.ndarray, device: str) -> tuple[Opened, Configured]:
    """Has the worker open a model and make it ready for the image."""
    opened = worker.call(Open(model=model, device=device, threads=os.cpu_count()))
    scaling = InputScaling("uint8", [1 / 255] * len(BANDS), [0] * len(BANDS))
    return opened, worker.call(Configure(samples=chips_of(image, KEPT_SIDE), scaling=scaling))


def try_variant(worker: Service, model: Path, image: np.ndarray, configured: Configured) -> VariantTried:
    """Has the worker switch to the fast variant, if that passes the check."""
    return worker.call(TryVariant(chips_of(image, configured.chip_shape.side), CHIPS, file_hash(model)))


def optimise(model: Path, image: np.ndarray, device: str, target: Path) -> None:
    """Writes a copy of the model with its fast variants, and prints the report on them."""
    with Service("inference.worker", "ONNX Runtime") as worker:
        opened, configured = load_model(worker, model, image, device)
        chips = chips_of(image, configured.chip_shape.side)
        print(worker.call(Optimise(samples=chips, target=target, metadata=opened.metadata)).variants)


def time_worker(model: Path, image: np.ndarray, device: str, fast: bool) -> tuple[np.ndarray, float]:
    """Labels the image through the worker. Returns the labels and the seconds taken, after one tile to warm up."""
    with Service("inference.worker", "ONNX Runtime") as worker, ThreadPoolExecutor(LANES + 1) as threads:
        _, configured = load_model(worker, model, image, device)
        if fast and (why_exact := try_variant(worker, model, image, configured).why_exact):
            print(f"Running float32, because {why_exact}.")
            fast = False
        halo = configured.halo
        tile = default_tile(device, halo, fast, len(image) ** 2) + 2 * halo
        side_cuts = cuts(len(image), tile, halo, STRIDE)
        tiles = list(product(side_cuts, side_cuts))
        labels = np.empty(image.shape[:2], np.uint8)

        def label(place: tuple[Cut, Cut]) -> None:
            rows, columns = place
            [channels] = worker.call(Label(pixels=image[rows.seen, columns.seen])).layers
            labels[rows.kept, columns.kept] = channels[rows.crop, columns.crop] + 1

        label(tiles[0])
        start = time.perf_counter()
        list(threads.map(label, tiles))
        return labels, time.perf_counter() - start


def time_plain_loop(model: Path, image: np.ndarray, device: str) -> float:
    """The seconds that the plain tile loop takes over the image."""

    def read_tile(top: int, left: int) -> np.ndarray:
        return image[top : top + TILE, left : left + TILE].transpose(2, 0, 1)

    session = open_session(model, device, os.cpu_count() + 1)
    start = time.perf_counter()
    plain_loop(session, read_tile, *image.shape[:2])
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("--size", type=int, default=8000)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--steps", type=int, default=400, help="of training, without a model")
    args = parser.parse_args()
    image = synthetic_image(args.size)
    with tempfile.TemporaryDirectory() as folder:
        model = args.model
        if model is None:
            model = Path(folder, "resnet50.onnx")
            make_resnet50(model, image, args.steps)
        optimised = Path(folder, "optimised.onnx")
        optimise(model, image, args.device, optimised)
        fast, seconds = time_worker(optimised, image, args.device, fast=True)
        exact, _ = time_worker(optimised, image, args.device, fast=False)
        plain_seconds = time_plain_loop(model, image, args.device)
    megapixels = args.size**2 / 1e6
    print(f"plain loop: {megapixels / plain_seconds:.1f} Mpx/s")
    print(
        f"worker: {megapixels / seconds:.1f} Mpx/s (target on an H100: 250); agrees with float32 on "
        f"{np.mean(fast == exact):.2%} (target: 99.5 %)"
    )


if __name__ == "__main__":
    main()
