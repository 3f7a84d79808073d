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

spec = importlib.util.spec_from_file_location("landsight", Path(__file__).resolve().parent.parent / "__init__.py")
sys.modules["landsight"] = importlib.util.module_from_spec(spec)

from landsight.core.inference.description import Description  # noqa: E402
from landsight.core.inference.sessions import open_session  # noqa: E402
from landsight.core.inference.tiling import cuts, default_tile  # noqa: E402
from landsight.core.legend import VEGETATION  # noqa: E402
from landsight.core.runtime.resume import file_hash  # noqa: E402
from landsight.core.runtime.service import LANES, Service  # noqa: E402
from landsight.core.training.recipe import ARCHITECTURES  # noqa: E402


def image_of(size: int) -> np.ndarray:
    """Patches of four-band colour with some grain."""
    rng = np.random.default_rng(0)
    patches = rng.integers(40, 200, (size // 400 + 1, size // 400 + 1, 4), np.uint8).repeat(400, 0).repeat(400, 1)
    return patches[:size, :size] + rng.integers(0, 30, (size, size, 4), np.uint8)


def make_resnet50(path: Path, image: np.ndarray, steps: int) -> None:
    from paper_network import write_trained

    shape = ARCHITECTURES["resnet50"]
    kind = {"architecture": "resnet50", "halo": shape.halo, "stride": shape.stride}
    description = Description(("blue", "green", "red", "nir"), 0.6, VEGETATION, **kind)
    write_trained(path, image, steps, description.to_metadata())


def through_worker(
    model: Path, image: np.ndarray, device: str, fast: bool, copy: Path | None = None
) -> tuple[np.ndarray, float]:
    """The labels and the seconds that they took, after one tile to warm up. With `copy`, only optimises the model."""
    samples = [
        image[start : start + 192, start : start + 192] for start in np.linspace(0, len(image) - 192, 16).astype(int)
    ]
    with Service("inference.worker", "ONNX Runtime") as worker, ThreadPoolExecutor(LANES + 1) as threads:
        opened, _ = worker.call("open", model=str(model), device=device, threads=os.cpu_count())
        feed = {"dtype": "uint8", "gain": [1 / 255] * 4, "bias": [0] * 4}
        ready, _ = worker.call("configure", samples, feed=feed, fast=fast, digest=file_hash(model))
        if copy:
            print(worker.call("optimise", samples, target=str(copy), metadata=opened["metadata"])[0]["variants"])
            return image, 0
        if ready["why_exact"]:
            print(f"Running float32, because {ready['why_exact']}.")
        labels, halo = np.empty(image.shape[:2], np.uint8), ready["halo"]
        side = cuts(len(image), default_tile(device, halo, bool(ready["checked"])) + 2 * halo, halo, 16)

        def label(place: tuple) -> None:
            rows, columns = place
            [found] = worker.call("label", [image[rows.seen, columns.seen]], confidence=False)[1]
            labels[rows.kept, columns.kept] = found[rows.crop, columns.crop] + 1

        label((side[0], side[0]))
        start = time.perf_counter()
        list(threads.map(label, product(side, side)))
        return labels, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("--size", type=int, default=8000)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--steps", type=int, default=400, help="of training, without a model")
    args = parser.parse_args()
    image, megapixels = image_of(args.size), args.size**2 / 1e6
    with tempfile.TemporaryDirectory() as folder:
        model, optimised = args.model or Path(folder, "resnet50.onnx"), Path(folder, "optimised.onnx")
        if not args.model:
            make_resnet50(model, image, args.steps)
        through_worker(model, image, args.device, False, optimised)
        (fast, seconds), (exact, _) = (through_worker(optimised, image, args.device, fast) for fast in (True, False))
        session, start = open_session(model, args.device, os.cpu_count() + 1), time.perf_counter()
    plain_loop(
        session, lambda top, left: image[top : top + TILE, left : left + TILE].transpose(2, 0, 1), args.size, args.size
    )
    print(f"plain loop: {megapixels / (time.perf_counter() - start):.1f} Mpx/s")
    print(
        f"worker: {megapixels / seconds:.1f} Mpx/s (target on an H100: 250); agrees with float32 on "
        f"{np.mean(fast == exact):.2%} (target: 99.5 %)"
    )


if __name__ == "__main__":
    main()
