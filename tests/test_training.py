"""Training: whole runs through the algorithm, and the sampler, the loss and the optimiser on their own."""

import json
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import shapely
from qgis.core import QgsProcessingException
from support import BGRN, LEFT, TOP, Log, cells, forest_scene, opened, pixels, raster, refused, run, text_file, vector

from landsight.core.geo.learnt_ground import ground_in
from landsight.core.legend import VEGETATION
from landsight.core.training.patches import Patch, Split, pixels_per_class, split_into_blocks
from landsight.core.training.recipe import UNLABELLED, Recipe

torch = pytest.importorskip("torch", reason="training needs PyTorch and timm")
CRS = "EPSG:5186"
QUICK = {"PRETRAINED": False, "BATCH_SIZE": 4, "DEVICE": "cpu"}


def test_from_two_images_and_partial_labels_to_a_map():
    (first, labels), (second, _) = forest_scene(seed=1), forest_scene(seed=2)
    place = (LEFT + 1000, 1, 0, TOP, 0, -1)
    images = [
        raster("Grün 地図/a.tif", first.astype(np.uint16) * 30 + 5000, names=BGRN),
        raster("b.tif", second[::-1].astype(np.uint16) * 30 + 5000, names=BGRN[::-1], transform=place),
    ]
    classes = np.array([9, 0, 3, 300], np.uint16)[labels]
    half = np.where(np.arange(260) < 200, classes, 9).astype(np.uint16)
    names = {1: 0, 2: 3, 3: 300}
    patch = vector("more.gpkg", [cells(1000, 0, 1040, 40)], class_=[names[forest_scene(seed=2)[1][0, 0]]])
    results = run(
        "train",
        IMAGES=images,
        REFERENCES=[patch, raster("labels.tif", half, nodata=9)],
        STEPS=60,
        OUTPUT="Grün 地図/m.onnx",
        REPORT="report.html",
        **QUICK,
    )
    assert results["MEAN_IOU"] > 0.75 and " left" in results["log"]
    assert {"m.onnx", "m.safetensors", "m.fp16.onnx"} <= {path.name for path in Path("Grün 地図").iterdir()}
    report = Path("report.html").read_text(encoding="utf-8")
    assert report.count("data:image/png") == 12 and "AdamW, " in report
    run("segment", INPUT=images[0], MODEL=results["OUTPUT"], OUTPUT="map.tif")
    assert np.mean((pixels("map.tif") == classes)[:, 200:]) > 0.85
    assert opened("map.tif").GetRasterBand(1).GetNoDataValue() == 65535
    assert_same_map_in_any_units(first.astype(np.uint16) * 30 + 5000, labels, results["OUTPUT"])

    ground = shapely.union_all(ground_in(json.loads(metadata(results["OUTPUT"])["landsight"])["learnt_ground"], CRS))
    assert ground.covers(cells(0, 0, 200, 200)) and ground.covers(cells(1000, 0, 1040, 40))
    assert ground.area == pytest.approx(202**2 + 42**2)


def metadata(model):
    return {entry.key: entry.value for entry in onnx.load(model).metadata_props}


def assert_same_map_in_any_units(values, labels, model):
    """`values` are the 16-bit imagery that the model learnt from."""

    def mapped(name, values, **settings):
        image = raster(f"{name}.tif", values, names=BGRN, **settings)
        return pixels(run("segment", INPUT=image, MODEL=model, OUTPUT=f"{name}-map.tif")["OUTPUT"])

    def declare_scale(dataset):
        for number in range(1, 5):
            dataset.GetRasterBand(number).SetScale(0.0001)
            dataset.GetRasterBand(number).SetOffset(-0.1)

    expected = mapped("plain", values)
    assert np.array_equal(mapped("declared", values, edit=declare_scale), expected)
    assert np.mean(mapped("reflectance", (values / 10_000).astype(np.float32)) == expected) > 0.995
    assert np.mean(mapped("deeper", values * 4) == expected) > 0.995
    clouded = values.copy()
    clouded[:, 20:70, 20:72] = 40_000
    assert np.mean((mapped("clouded", clouded) == expected)[:, 140:]) > 0.995
    # A crop of one class has its own range of values, which must not pass for other units.
    for label in (1, 2, 3):
        crop = values[:, labels == label][:, : 64 * 64].reshape(4, 64, 64)
        assert np.median(mapped(f"crop{label}", crop)) == np.median(expected[labels == label])


def test_fine_tuning_to_other_classes_needs_no_download_and_resumes(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(Path("no-cache").absolute()))
    bands, labels = forest_scene()
    table = text_file("types.csv", "code,class,name\n3,5,Open\n*,6,Wood")
    settings = {
        "IMAGES": [raster("image.tif", bands, names=BGRN, pixel=0.6)],
        "REFERENCES": [raster("labels.tif", labels, pixel=0.6)],
        "CLASS_MAP": table,
        "STEPS": 30,
        "BATCH_SIZE": 2,
        "DEVICE": "cpu",
    }
    refused("Cannot get the ImageNet weights", "train", OUTPUT="m.onnx", **settings)
    settings["FROM_SHIPPED"] = True
    straight = run("train", OUTPUT="straight.onnx", **settings)
    assert straight["MEAN_IOU"] > 0.8
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("train", Log(cancel_at="Step 10 of"), OUTPUT="resumed.onnx", **settings)
    assert not list(Path().glob("*resumed*"))
    assert "Resuming an interrupted run" in run("train", OUTPUT="resumed.onnx", **settings)["log"]
    assert onnx.load("resumed.onnx").graph == onnx.load("straight.onnx").graph
    assert json.loads(metadata("resumed.onnx")["class_names"]) == {"0": "Open", "1": "Wood"}


def test_fine_tuning_the_shipped_model_starts_from_its_own_answers():
    from safetensors.torch import load_file

    from landsight.core.package import SHIPPED_MODEL
    from landsight.core.training.networks import DeepLab

    network = DeepLab("medium", 4, 3, detail=False, pretrained=False).eval()
    network.load_state_dict(load_file(SHIPPED_MODEL.with_suffix(".safetensors")))
    odd = forest_scene()[0][None, :, :139, :171].astype(np.float32) / 255
    [expected] = onnxruntime.InferenceSession(SHIPPED_MODEL).run(None, {"pixels": odd})
    with torch.no_grad():
        logits = network(torch.from_numpy(odd)).log_softmax(1).numpy()
    assert np.abs(logits - np.log(expected)).mean() < 0.2 * np.log(expected).std((2, 3)).mean()


def test_compact_models_of_earlier_releases_still_fit_the_network():
    """The names and shapes of the weights that users have stored, so this digest must never change."""
    from landsight.core.training.networks import DeepLab

    weights = DeepLab("compact", 4, 3, detail=False, pretrained=False).state_dict()
    layout = json.dumps(sorted((name, tensor.shape) for name, tensor in weights.items()))
    assert zlib.crc32(layout.encode()) == 379354757


def test_resnet50_trains_exports_and_segments_like_pytorch():
    from safetensors.torch import load_file

    from landsight.core.training.networks import DeepLab

    bands, labels = forest_scene((96, 96))
    image = raster("image.tif", bands, names=BGRN)
    run(
        "train",
        IMAGES=[image],
        REFERENCES=[raster("labels.tif", labels)],
        ARCHITECTURE="resnet50",
        RECIPE="choi2019",
        STEPS=1,
        OUTPUT="m.onnx",
        **QUICK | {"BATCH_SIZE": 1},
    )
    network = DeepLab("resnet50", 4, 3, detail=False, pretrained=False).eval()
    network.load_state_dict(load_file("m.safetensors"))
    assert [branch[0].dilation[0] for branch in network.pyramid.branches] == [2, 4, 6, 8, 10, 12, 14]
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(57e6, rel=0.01)
    odd = bands[None, :, :75, :91].astype(np.float32) / 255
    with torch.no_grad():
        expected, whole = (
            network(torch.from_numpy(x)).softmax(1)[0].numpy() for x in (odd, bands[None].astype(np.float32) / 255)
        )
    session = onnxruntime.InferenceSession("m.onnx", providers=["CPUExecutionProvider"])
    assert np.allclose(session.run(None, {"pixels": odd})[0][0], expected, atol=1e-4)
    run("segment", INPUT=image, MODEL="m.onnx", CONFIDENCE="confidence.tif", OUTPUT="map.tif")
    assert np.allclose(pixels("confidence.tif"), whole.max(0), atol=1e-4)


def test_validation_blocks_never_reach_a_chip_even_from_another_image():
    from landsight.core.training.chips import ChipSampler

    labels = forest_scene((300, 300))[1] - 1
    rows, columns = np.indices(labels.shape) // 2
    # Each pixel holds its own place. The second image shows part of the same ground.
    places = np.dstack([rows, columns]).astype(np.uint8)
    patches = [Patch(places, labels, (0, 0)), Patch(places[50:, 70:], labels[50:, 70:], (50, 70))]
    split = split_into_blocks(patches, 3, seed=0)
    held = {part.block for part in split.validation}
    held_shares = pixels_per_class(split.validation, 3) / pixels_per_class(split.validation + split.training, 3)
    assert held_shares == pytest.approx(0.1, abs=0.04)
    sampler = ChipSampler(patches, split, Recipe(augmentation="channels", batch=8), [])
    for step in range(10):
        chips, targets = sampler.batch(step)
        seen = (chips.permute(0, 2, 3, 1)[targets != UNLABELLED] * 255).round().long() * 2 // split.side
        assert held.isdisjoint(map(tuple, seen.unique(dim=0).tolist()))
    nothing_held_out = Split(split.training + split.validation, [], split.side)
    recipe = Recipe(augmentation="channels", batch=40)
    assert (ChipSampler(patches, nothing_held_out, recipe, []).batch(0)[1] != UNLABELLED).all()


@pytest.mark.parametrize("augmentation", ["light", "strong", "channels"])
def test_no_augmentation_takes_a_height_for_a_colour(augmentation):
    from landsight.core.training.chips import ChipSampler

    bands, labels = forest_scene((100, 100))
    bands[1] = 51
    patches = [Patch(bands.transpose(1, 2, 0), labels - 1, (0, 0))]
    recipe = Recipe(chip=16, batch=30, augmentation=augmentation)
    chips, _ = ChipSampler(patches, split_into_blocks(patches, 3, 0), recipe, [0, 2, 3], measures=[1]).batch(0)
    assert np.allclose(chips[:, 1], 0.2, atol=1e-5)


def test_unlabelled_pixels_count_in_no_loss():
    from landsight.core.training.loop import segmentation_loss

    logits = torch.randn(2, 3, 4, 4, generator=torch.manual_seed(0), requires_grad=True)
    labels = torch.randint(0, 3, (2, 4, 4))
    labels[:, :2] = UNLABELLED
    plain = torch.nn.functional.cross_entropy(logits, labels, ignore_index=UNLABELLED)
    assert segmentation_loss(logits, labels, with_iou=False).item() == pytest.approx(plain.item())
    segmentation_loss(logits, labels, with_iou=True).backward()
    assert not logits.grad[:, :, :2].any() and logits.grad[:, :, 2:].all()


def test_labels_that_cannot_train_are_refused():
    bands, labels = forest_scene((64, 64))
    common = {"IMAGES": [raster("image.tif", bands, names=BGRN)], "OUTPUT": "m.onnx", "STEPS": 1} | QUICK
    refused("two classes or more", "train", REFERENCES=[vector("one.gpkg", [cells(0, 0, 9, 9)], class_=[1])], **common)
    refused(
        "No reference overlaps", "train", REFERENCES=[vector("far.gpkg", [cells(900, 0, 909, 9)], class_=[1])], **common
    )
    refused(
        "safetensors",
        "train",
        REFERENCES=[raster("labels.tif", labels)],
        START_FROM=text_file("other.onnx", ""),
        **common,
    )


def test_the_gpu_benchmark_does_the_work_of_our_resnet50():
    from landsight.benchmarks.paper_network import PaperNetwork
    from landsight.core.training.networks import DeepLab

    def layers(network):
        found = [layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
        return sorted((*layer.weight.shape, layer.stride, layer.dilation) for layer in found)

    with torch.device("meta"):
        assert layers(PaperNetwork()) == layers(DeepLab("resnet50", 4, 3, detail=False, pretrained=False))


@pytest.mark.parametrize(
    ("architecture", "steady", "bfloat16"),
    [("compact", True, False), ("compact", False, True), ("medium", False, False)],
)
def test_every_weight_learns_and_a_steady_backbone_keeps_its_statistics(architecture, steady, bfloat16, monkeypatch):
    from landsight.core.training.chips import ChipSampler
    from landsight.core.training.loop import Trainer
    from landsight.core.training.networks import DeepLab

    bands, labels = forest_scene((96, 96))
    patches = [Patch(bands.transpose(1, 2, 0), labels - 1, (0, 0))]
    recipe = Recipe(steps=3, chip=48, batch=2, steady_backbone=steady)
    split = split_into_blocks(patches, 3, 0)
    network = DeepLab(architecture, 4, 3, detail=True, pretrained=False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bfloat16)
    computed = set()
    network.classifier.register_forward_hook(lambda layer, _, logits: computed.add((layer.training, logits.dtype)))
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    trainer = Trainer(network, patches, split, ChipSampler(patches, split, recipe, []), recipe, "cpu")
    trainer.run(Path("state"), on_step=lambda history: None)
    same = {name for name, tensor in network.state_dict().items() if torch.equal(tensor, before[name])}
    assert computed == {(True, torch.bfloat16 if bfloat16 else torch.float32), (False, torch.float32)}
    assert same.isdisjoint(dict(network.named_parameters()))
    assert ("backbone.bn1.running_mean" in same) == steady and "decoder.1.running_mean" not in same
    trainer.resume(Path("state"))
    if Path("/proc/self/maps").exists():  # Windows cannot replace a file that is still mapped.
        assert str(Path("state").absolute()) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("has_card", "is_listed", "warning"),
    [(False, False, ""), (True, False, "Training on the CPU"), (True, True, "CUDA did not start")],
)
def test_training_falls_back_to_the_cpu_and_warns_only_those_with_a_card(has_card, is_listed, warning, monkeypatch):
    from landsight.core.errors import LandsightError
    from landsight.core.progress import Progress
    from landsight.core.runtime.cards import Card
    from landsight.core.training import worker
    from landsight.core.training.messages import Prepare

    if torch.cuda.is_available():
        pytest.skip("CUDA works here")
    monkeypatch.setattr(
        worker, "find_card", lambda: Card("RTX 4060", "581.29", 2**33, 2**33, 8.9) if has_card else None
    )
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_listed)
    warnings = []
    assert worker.prepare(Prepare("auto", None), Progress(warn=warnings.append)).device == "cpu"
    assert len(warnings) == has_card and warning in "".join(warnings)
    with pytest.raises(LandsightError, match="DEVICE=cuda, but"):
        worker.prepare(Prepare("cuda", None), Progress())


def test_a_failure_to_build_the_network_is_not_blamed_on_the_download(monkeypatch):
    from landsight.core.inference.description import Description
    from landsight.core.progress import SILENT
    from landsight.core.training import pipeline
    from landsight.core.training.messages import Train
    from landsight.core.training.patches import PatchWriter

    def fail(*_, **__):
        raise MemoryError("no room for the layers")

    bands, labels = forest_scene((64, 64))
    writer = PatchWriter(Path())
    writer.add(Patch(bands.transpose(1, 2, 0), labels - 1, (0, 0)))
    writer.finish()
    monkeypatch.setattr(pipeline, "DeepLab", fail)
    description = Description(bands=BGRN, classes=VEGETATION)
    with pytest.raises(MemoryError, match="no room"):
        pipeline.train_and_export(Train(Recipe(), description, Path(), Path("none"), Path("m"), None, "cpu", 1), SILENT)
