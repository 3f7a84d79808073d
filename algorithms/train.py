"""The algorithm landsight:train."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.package import SHIPPED_MODEL
from ..core.training.recipe import ARCHITECTURES, AUGMENTATIONS, MAX_STEPS
from .support import parameters
from .support.base import Algorithm
from .support.form import ONNX_FILES, Form, Source

if TYPE_CHECKING:
    from ..core.training.dataset import Sources
    from ..core.training.job import Choices
    from .support.run import Run


class Train(Algorithm):
    """Trains or fine-tunes a DeepLab network, and writes it as an ONNX model."""

    title = "Train a model"
    section = "mapping"
    keywords = "deeplab,onnx,deep learning,training,fine-tune,resnet,pytorch"
    summary = (
        "Trains a DeepLab network on your own images and labels, for use in 'Segment with a network'.",
        "Images and references pair up by where they overlap. Labels may be partial, but need two classes or more, "
        "so label some background too. Some labels are kept out for validation. If you have only a few polygons, "
        "use 'Learn from a few labels' instead.",
        "The defaults take two to seven minutes on two cores. A run that is cancelled or killed resumes when you "
        "start it again. Training needs PyTorch, which 'Check environment' installs.",
    )

    def define(self, form: Form) -> None:
        form.layers("IMAGES", "Images", "One or more images with the same bands, in any bit depth.", Source.Raster)
        form.layers(
            "REFERENCES",
            "Labels",
            "Class rasters or polygons, such as EGIS sheets. Ground without a label is ignored.",
            Source.MapLayer,
        )
        parameters.class_field(form)
        parameters.class_map(form)
        form.flag(
            "FROM_SHIPPED",
            "Fine-tune the shipped forest model",
            "A good start for colour or colour-infrared imagery of about a metre or finer, also with more bands such "
            "as a canopy height. It needs no download.",
        )
        form.file(
            "START_FROM",
            "Or fine-tune this model",
            "Any model that Landsight trained; the bands and the classes may differ. With no model to fine-tune, "
            "training starts from ImageNet weights, which are downloaded once.",
            ONNX_FILES,
        )
        form.advanced()
        form.choice(
            "ARCHITECTURE",
            "Network",
            "'compact', the default, suits a CPU. 'medium', that of the shipped model, is slower and sees more "
            "context. 'resnet50' is the network of Choi et al. 2019, and needs a GPU.",
            list(ARCHITECTURES),
            optional=True,
        )
        form.choice(
            "RECIPE",
            "Recipe",
            "'choi2019' trains as the paper does: chips of 321 pixels, Adam at 0.001, 100,000 steps, and the red, "
            "green and blue channels as extra images.",
            ("standard", "choi2019"),
        )
        form.number(
            "STEPS",
            "Steps",
            "More steps take longer and usually map better. The standard recipe has 6,000 for resnet50 and "
            "1,500 for the others.",
            default=None,
            least=1,
            most=MAX_STEPS,
        )
        form.choice(
            "AUGMENTATION",
            "Augmentation",
            "'light', the default, suits imagery like the training images. 'strong' also varies colour, sharpness and "
            "scale, for other surveys. 'channels' is the paper's.",
            AUGMENTATIONS,
            optional=True,
        )
        form.text("BANDS", "Bands", "The bands to learn from, such as 1,2,3,4. Leave it empty for all of them.")
        form.number(
            "PIXEL_SIZE",
            "The model's pixel size (m)",
            "Images are resampled to this. Unset, it is that of the coarsest image, or of the model to fine-tune.",
            default=None,
            least=0.001,
        )
        form.number(
            "BATCH_SIZE", "Chips per step", "Leave it unset, unless memory runs out.", default=None, least=1, most=256
        )
        form.flag(
            "PRETRAINED",
            "Start from ImageNet weights",
            "Untick this to train without any download, which needs many more steps.",
            default=True,
        )
        parameters.seed(form)
        parameters.device(form)
        form.file_output(
            "OUTPUT",
            "Model",
            "The ONNX model. Its fast variants and its weights for fine-tuning are written beside it.",
            ONNX_FILES,
        )
        form.report("Curves, IoU by class, and pictures of image, labels and prediction.")
        form.returns(float, MEAN_IOU="Mean IoU on the labels kept out of training; null if they are too few")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.reports.training import write_training_report
        from ..core.training.job import train

        sources = _read_sources(run)
        choices = _read_choices(run)
        if choices.start:
            # The shipped model is in no file parameter, so it is not yet known as an input.
            run.outputs.protect([choices.start])
        destinations = run.destinations
        trained = train(sources, choices, destinations.draft("OUTPUT"), run.progress, destinations.run_name("OUTPUT"))
        if report := destinations.optional_draft("REPORT"):
            write_training_report(trained, Path(destinations.results["OUTPUT"]).name, report)
        return {"MEAN_IOU": trained.validation.mean_iou if trained.validation else None}


def _read_sources(run: Run) -> Sources:
    """What to learn from."""
    from ..core.training.dataset import Sources

    return Sources(
        images=run.rasters("IMAGES"),
        references=run.layers("REFERENCES"),
        field=run.text("FIELD"),
        class_map=run.class_map(),
        bands=run.integers("BANDS"),
        pixel_size=run.number("PIXEL_SIZE"),
    )


def _read_choices(run: Run) -> Choices:
    """How to train. None leaves a choice to the recipe."""
    from ..core.training.job import Choices

    start = run.path("START_FROM")
    if start is None and run.flag("FROM_SHIPPED"):
        start = SHIPPED_MODEL
    return Choices(
        architecture=run.text("ARCHITECTURE") or None,
        start=start,
        as_published=run.text("RECIPE") == "choi2019",
        steps=run.optional_integer("STEPS"),
        batch=run.optional_integer("BATCH_SIZE"),
        augmentation=run.text("AUGMENTATION") or None,
        pretrained=run.flag("PRETRAINED"),
        seed=run.integer("SEED"),
        device=run.text("DEVICE"),
    )
