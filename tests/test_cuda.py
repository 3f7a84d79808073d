"""CUDA, without a card: nvidia-smi is a script, and ONNX Runtime's CPU build plays the GPU build.

The errors are of ONNX Runtime's own classes, with texts from its public bug reports.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_models import blobs, expected_labels, graph_model, model
from qgis.core import QgsProcessingException
from support import BGRN, pixels, raster, refused, run
from test_environment import as_runtime

from landsight.core.environment.requirements import download_command, requirements_for
from landsight.core.inference import card_memory
from landsight.core.inference.signature import input_candidates
from landsight.core.runtime.cards import Card, find_card

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="nvidia-smi is played by a shell script")

GPU_BUILD = """
import json, os, sys
sys.path.pop(0)
del sys.modules["onnxruntime"]
import onnxruntime as real
from onnxruntime.capi import onnxruntime_pybind11_state as errors
def preload_dlls():
    {preload}
real.preload_dlls = preload_dlls
real.get_available_providers = lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
class Session(real.InferenceSession):
    def __init__(self, path, options, providers):
        self.on_cuda = len(providers) > 1
        if self.on_cuda:
            json.dump(providers[0][1], open("cuda_options.json", "w"))
            {start}
        super().__init__(path, options, ["CPUExecutionProvider"])
    def get_providers(self):
        return real.get_available_providers() if self.on_cuda else ["CPUExecutionProvider"]
    def run(self, names, feed):
        [tile] = feed.values()
        if self.on_cuda:
            {run}
        return super().run(names, feed)
real.InferenceSession = Session
"""
CALL = (
    "/onnxruntime_src/onnxruntime/core/providers/cuda/cuda_call.cc:122 std::conditional_t<THRW, void, "
    "onnxruntime::common::Status> onnxruntime::CudaCall(ERRTYPE, const char*, const char*, SUCCTYPE, const char*, "
    "const char*, int) [with ERRTYPE = cudaError; bool THRW = true; SUCCTYPE = cudaError] "
) * 2
OLD_DRIVER = "CUDA failure 35: CUDA driver version is insufficient for CUDA runtime version"
NO_CUDNN = "CUDNN failure 1001: CUDNN_STATUS_NOT_INITIALIZED"
NO_KERNEL = "CUDA error cudaErrorNoKernelImageForDevice:no kernel image is available for execution on the device"
RTX = "NVIDIA GeForce RTX 3060, 581.29, 12288, 11000, 8.6"
IMAGE = blobs()


def gpu_build(preload="pass", start="pass", run="pass"):
    as_runtime(GPU_BUILD.format(preload=preload, start=start, run=run))


@pytest.fixture
def cards(monkeypatch, tmp_path_factory):
    """A function that makes nvidia-smi list these cards. Until it is called, nvidia-smi finds none."""
    program = tmp_path_factory.mktemp("bin") / "nvidia-smi"
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def listing(*rows, first="true"):
        program.write_text("\n".join(["#!/bin/sh", first, *(f"echo '{row}'" for row in rows)]))
        program.chmod(0o755)

    listing(first="exit 9")
    return listing


def segment(**more):
    return run("segment", **{"INPUT": raster("image.tif", IMAGE), "MODEL": model("m.onnx"), "OUTPUT": "map.tif"} | more)


def test_a_machine_without_a_card_gets_no_warning_and_one_with_a_card_gets_the_cure(cards):
    log = segment()["log"]
    assert "WARNING" not in log and "CUDA" not in log and "Running exact" in log
    cards("Quadro K2200, 470.256.02, 4096, 4000, 5.0")
    assert "WARNING" not in segment()["log"]
    cards(RTX)
    [warning] = [line for line in segment()["log"].splitlines() if line.startswith("WARNING")]
    assert "build without CUDA" in warning and "checkenvironment" in warning and "RTX 3060" in warning


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ({"start": f"raise errors.Fail('[ONNXRuntimeError] : 1 : FAIL : {CALL}{OLD_DRIVER} ; GPU=-1')"}, OLD_DRIVER),
        ({"start": f"raise errors.RuntimeException('Exception during initialization: {CALL}{NO_CUDNN} ;')"}, NO_CUDNN),
        ({"start": "self.on_cuda = False; print('Failed to load libcudnn.so.9')"}, "libcudnn.so.9"),
        ({"preload": "raise OSError('[WinError 126] The specified module could not be found')"}, "WinError 126"),
        ({"run": f"raise errors.Fail('Non-zero status code returned while running Relu. {NO_KERNEL}')"}, NO_KERNEL),
        ({"run": "os._exit(127)"}, "CUDA crashed"),
    ],
    ids=["old driver", "no cuDNN", "silent fallback", "DLL", "old card", "crash"],
)
def test_any_failure_to_start_finishes_on_the_cpu_and_names_the_cause(cards, failure, cause):
    cards(RTX)
    gpu_build(**failure)
    results = segment()
    assert results["DEVICE"] == "cpu" and np.mean(pixels("map.tif") == expected_labels(IMAGE)) > 0.999
    assert "WARNING Running on the CPU" in results["log"] and cause in results["log"]
    refused("DEVICE=c", "segment", INPUT="image.tif", MODEL="m.onnx", DEVICE="cuda", OUTPUT="map.tif")


def test_a_broken_model_is_not_blamed_on_cuda(cards):
    gpu_build()
    Path("m.onnx").write_text("not a model")
    with pytest.raises(QgsProcessingException, match=r"^Cannot load the model"):
        run("segment", INPUT=raster("image.tif", IMAGE), MODEL="m.onnx", DEVICE="cuda", OUTPUT="map.tif")


def test_the_check_survives_a_crash_of_cuda_and_asks_for_a_driver_only_if_it_is_old(cards, monkeypatch):
    monkeypatch.setattr("landsight.core.environment.check.TRAINING_PACKAGES", ())
    monkeypatch.setattr("landsight.core.environment.check.BASE_PACKAGES", ())
    cards(RTX.replace("581.29", "516.94"))
    gpu_build(start="os._exit(127)")
    results = run("checkenvironment")
    assert results["DEVICE"] == "cpu" and "First update the NVIDIA driver" in results["log"]


def test_where_cuda_starts_the_float16_variant_is_chosen(cards):
    gpu_build()
    image = raster("image.tif", np.full((4, 64, 64), 200, np.uint8), names=BGRN, pixel=0.6)
    results = run("segment", INPUT=image, OUTPUT="map.tif")
    assert (results["DEVICE"], results["PRECISION"]) == ("cuda", "fast") and "float16" in results["log"]


def test_tiles_fit_the_cards_memory(cards):
    """A Windows driver would not fail on a larger tile, so this one only notes the sizes."""
    cards("NVIDIA T400, 581.29, 2048, 8, 7.5")
    gpu_build(run="print(*tile.shape[2:], file=open('tiles.txt', 'a'))")
    image = np.tile(IMAGE, (1, 4, 1))
    segment(INPUT=raster("tall.tif", image))
    assert np.mean(pixels("map.tif") == expected_labels(image)) > 0.999
    # Two lanes hold four tensors of three float32 channels each.
    assert 192 <= np.loadtxt("tiles.txt")[:, 0].max() <= np.sqrt(8 * 2**20 / (2 * 4 * 3 * 4))
    assert 0 < int(json.loads(Path("cuda_options.json").read_text())["gpu_mem_limit"]) <= 8 * 2**20


def test_running_out_of_the_cards_memory_halves_the_tiles(cards):
    text = "BFCArena::AllocateRawInternal Available memory of 1024 is smaller than requested bytes of 4096"
    gpu_build(run=f"if tile.shape[2] > 200: raise errors.RuntimeException('{text}')")
    image = np.tile(IMAGE, (1, 2, 1))
    assert segment(INPUT=raster("tall.tif", image))["DEVICE"] == "cuda"
    assert np.mean(pixels("map.tif") == expected_labels(image)) > 0.999


def wide(add, image):
    """128 channels at full resolution, as in a U-Net."""
    features = add("Conv", image, np.ones((128, 3, 1, 1), np.float32))
    return add("Conv", features, np.ones((2, 128, 1, 1), np.float32))


def attentive(add, image):
    """Compares each cell of 8 x 8 pixels with each other."""
    cells = add("Reshape", add("MaxPool", image, kernel_shape=[8, 8], strides=[8, 8]), np.array([3, -1]))
    return add("Add", image, add("ReduceSum", add("MatMul", add("Transpose", cells), cells)))


@pytest.mark.parametrize(("build", "values"), [(wide, lambda side: 128 * side**2), (attentive, lambda s: (s / 8) ** 4)])
def test_no_tensor_reaches_two_to_the_31_values_on_the_largest_card(build, values):
    [input_spec] = input_candidates([("image", "tensor(float)", ["n", 3, "h", "w"])])
    sizes = card_memory.measure_tensors(Path(graph_model("m.onnx", build)), input_spec)
    side = card_memory.largest_tile(sizes, 140 * 2**30, model_bytes=0, bytes_per_value=2)
    assert values(side) < 2**31 <= values(side + 64)


def test_the_card_is_read_from_nvidia_smi(cards, monkeypatch):
    assert find_card() is None
    cards("Quadro P400, 581.29, 2048, [N/A], 6.1", RTX)
    assert find_card() == Card("NVIDIA GeForce RTX 3060", "581.29", 12288 * 2**20, 11000 * 2**20, 8.6)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert (find_card().name, find_card().free_memory) == ("Quadro P400", 0)
    cards("GeForce GTX 1060, 466.77, 6144, 6000", first='case "$1" in *compute_cap*) exit 2;; esac')
    assert (find_card().cuda, find_card().is_too_old) == (None, False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert find_card() is None


CUDA_13, CUDA_12, CPU = (
    "onnxruntime-gpu[cuda,cudnn]>=1.21",
    "onnxruntime-gpu[cuda,cudnn]>=1.21,<1.27",
    "onnxruntime>=1.21",
)


@pytest.mark.parametrize(
    ("capability", "driver", "platform", "wanted"),
    [
        (7.5, "580.65.06", "linux-x86_64", [CUDA_13, "torch>=2.5"]),
        (8.9, "576.88", "win-amd64", [CUDA_12, "torch>=2.5"]),
        (8.9, "550.54.15", "linux-x86_64", [CUDA_12, "torch>=2.5,<2.11"]),
        (6.1, "580.65.06", "linux-x86_64", [CUDA_12, "torch>=2.5,<2.8", "nvidia-cudnn-cu12<9.11"]),
        (8.6, "472.12", "win-amd64", [CPU, "torch>=2.5"]),
        (5.0, "580.65.06", "linux-x86_64", [CPU, "torch>=2.5"]),
        (8.7, "580.65.06", "linux-aarch64", [CPU, "torch>=2.5"]),
    ],
)
def test_the_packages_follow_the_card_and_its_driver(capability, driver, platform, wanted):
    card = Card("card", driver, 0, 0, capability)
    assert requirements_for(("onnxruntime", "torch"), card, platform) == [*wanted, f"numpy=={np.__version__}"]


@pytest.mark.parametrize(
    ("platform", "tag"),
    [("win-amd64", "win_amd64"), ("linux-x86_64", "manylinux_2_28_x86_64"), ("macosx-11.0-arm64", "macosx_14_0_arm64")],
)
def test_the_download_command_is_for_this_machine(platform, tag):
    command = download_command(["onnxruntime"], None, platform)
    assert f"--platform {tag} " in command and f'"{CPU}"' in command
