"""Trains the shipped forest model, and scores it on the places that were kept out. See models/forest.md."""

from __future__ import annotations

import argparse
import tempfile
from functools import partial
from pathlib import Path

from landsight.core.outputs import Outputs
from landsight.core.progress import Progress
from landsight.tools.forest.scenes import TEST, TRAINING, VALIDATION, Scene, load_scenes
from landsight.tools.forest.scoring import FORMS, changed_by_cloud, score_scenes

say = partial(print, flush=True)
# Each data set is scored in these forms. Simulated sensors are tried on all of the first only.
SCORED_FORMS = {
    "flair-herault": list(FORMS),
    "naip-stands": ["as it is", "RGB", "colour infrared", "hazy 14-bit"],
    "worldview-rotterdam": ["as it is", "RGB"],
    "neon-rgb": ["as it is"],
}


def train(scenes: list[Scene], model: Path, start: Path | None, steps: int) -> None:
    # Scoring needs no PyTorch, so it is imported here.
    from safetensors.torch import load_file

    from landsight.core.training.networks import DeepLab
    from landsight.core.training.recipe import Recipe
    from landsight.tools.forest.chips import Mix, Sampler
    from landsight.tools.forest.fitting import fit
    from landsight.tools.forest.packaging import write_model

    network = DeepLab("medium", bands=4, classes=3, detail=False, pretrained=start is None)
    if start:
        network.load_state_dict(load_file(start))
    else:
        # The same for every band and a whole byte, so that the INT8 variant takes its pixels without rounding.
        network.mean.fill_(108 / 255)
        network.deviation.fill_(0.16)
    recipe = Recipe("medium", steps=steps, chip=96, batch=16, learning_rate=0.0016)

    def on_step(step: int, loss: float, _: DeepLab) -> None:
        if step % 500 == 0:
            say(f"Step {step} of {steps}: loss {loss:.3f}")

    network = fit(network, Sampler(scenes, Mix(), recipe.chip), recipe, on_step)
    with Outputs() as outputs:
        write_model(network, scenes, outputs.draft(model), Progress(say, say))


def report(scenes: list[Scene], model: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for source, forms in SCORED_FORMS.items():
            own = [scene for scene in scenes if scene.source == source]
            for form in forms if own else ():
                say(f"{source}, {form}: {score_scenes(model, own, form, Path(folder))}")
        for scene in scenes:
            if scene.place.endswith(("Z3_NF", "Z4_UU")):
                for form in ("as it is", "hazy 14-bit"):
                    changed = changed_by_cloud(model, scene, form, Path(folder))
                    say(f"{scene.place}, {form}: a cloud changes {changed:.2%} of the pixels away from it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forest", type=Path, help="the folder with the forest data sets")
    parser.add_argument("model", type=Path)
    parser.add_argument("--start", type=Path, help="weights to start from, in place of ImageNet's")
    parser.add_argument("--steps", type=int, default=48_000)
    parser.add_argument("--trial", action="store_true", help="keep the validation places out, and score on them")
    parser.add_argument("--score-only", action="store_true")
    parser.add_argument("--band-order", action="store_true", help="only fit resources/band_order.json again")
    parser.add_argument("--variants", action="store_true", help="only make the fast variants again")
    args = parser.parse_args()
    if not (args.forest / "flair-herault").is_dir():
        parser.error(f"{args.forest} has no flair-herault folder. models/forest.md says what the data are.")
    scenes = load_scenes(args.forest)
    if args.band_order:
        from landsight.tools.forest.order_weights import write_order_weights

        write_order_weights([scene for scene in scenes if scene.role == TRAINING])
        return
    learnt, scored = ((TRAINING,), VALIDATION) if args.trial else ((TRAINING, VALIDATION), TEST)
    if args.variants:
        from landsight.tools.forest.packaging import write_variants

        write_variants([scene for scene in scenes if scene.role in learnt], args.model, Progress(say, say))
    elif not args.score_only:
        train([scene for scene in scenes if scene.role in learnt], args.model, args.start, args.steps)
    report([scene for scene in scenes if scene.role == scored], args.model.resolve())


if __name__ == "__main__":
    main()
