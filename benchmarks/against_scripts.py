"""crackqa beside the hand-written scripts: alternating whole-process runs."""

import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from timing import CRACKQA, Run, parser, timed
from workloads import as_new_model, concrete_models, exports, frame_set, image_set

TILES = """
[labels]
crack = ["longitudinal", "transverse", "block", "alligator"]
[tiles]
size = 160
"""
AS_TORCHVISION = '[preprocess]\nresize = "pillow-bilinear"\nscale = "imagenet"\n'


class Row(NamedTuple):
    script: str
    model: Path
    """As the script takes it."""
    data: Path
    ours: Callable[[int], Run]
    """Takes the turn."""
    runs_of_script: int = 1


def rows(work: Path, checkpoint: Path) -> dict[str, Callable[[], Row]]:
    """Lazy, so that only the sets of the chosen rows are generated."""

    def crackqa(*words: object, toml: str = "") -> Run:
        (work / "turn.toml").write_text(toml)
        return timed(work, *CRACKQA, *words, "--config", "turn.toml")

    def with_checkpoint(name: str, ours: Callable[[Path, int], Run], runs: int = 1) -> Row:
        data, saved = image_set(work, name), exports(work, checkpoint) / "saved"
        return Row("tfdata_script.py", saved, data, lambda turn: ours(data, turn), runs)

    def uncached(data: Path, turn: int) -> Run:
        return crackqa("run", checkpoint, data, "--no-cache")

    def new_threshold(data: Path, turn: int) -> Run:
        return crackqa("run", checkpoint, data, toml=f"[thresholds]\nrecall = {0.9 + turn / 1000}")

    def new_model(data: Path, turn: int) -> Run:
        return crackqa("run", as_new_model(checkpoint, work / "new-model", turn), data)

    def compare(data: Path, turn: int) -> Run:
        models = [as_new_model(checkpoint, work / f"candidate-{n}", n) for n in range(5)]
        return crackqa("compare", *models, "--data", data, "--no-cache")

    def on_concrete(script: str, file: str, toml: str) -> Row:
        model, data = concrete_models(work) / file, image_set(work, "concrete")
        return Row(
            script, model, data, lambda _: crackqa("run", model, data, "--no-cache", toml=toml)
        )

    def in_tiles() -> Row:
        words = "run", checkpoint, (data := frame_set(work)), "--no-cache"
        saved = exports(work, checkpoint) / "saved"
        return Row("tiles_script.py", saved, data, lambda _: crackqa(*words, toml=TILES))

    resnet = f'architecture = "torchvision:resnet18"\n{AS_TORCHVISION}size = 224'
    return {
        "500 at 160x160": lambda: with_checkpoint("small", uncached),
        "10,000 at 160x160": lambda: with_checkpoint("many", uncached),
        "500 at 1920x1080": lambda: with_checkpoint("hd", uncached),
        "500 again, only a threshold changed": lambda: with_checkpoint("small", new_threshold),
        "500 at 1920x1080, new model": lambda: with_checkpoint("hd", new_model),
        "A small Keras CNN, 2,000 at 227x227": lambda: on_concrete(
            "keras_script.py", "small.keras", '[preprocess]\nresize = "tf-bilinear"'
        ),
        "A small ONNX CNN, the same": lambda: on_concrete(
            "onnx_script.py", "small.onnx", AS_TORCHVISION
        ),
        "ResNet-18 in PyTorch, the same": lambda: on_concrete(
            "torch_script.py", "resnet18.pth", resnet
        ),
        "200 frames of 1920x1080, in tiles": in_tiles,
        "`compare`, five models, 500 at 1920x1080": lambda: with_checkpoint("hd", compare, 5),
    }


def main() -> None:
    options, own = parser(__doc__), Path(__file__).with_name("yardsticks")
    options.add_argument(
        "--yardsticks", type=Path, default=own, help="scripts to use in their place"
    )
    given = options.parse_args()
    (work := given.work).mkdir(parents=True, exist_ok=True)
    print("| Workload | The script, quickest | crackqa, median | Ratio | Peak memory |")
    print("|---|---|---|---|---|")
    for name, make in rows(work, given.checkpoint).items():
        if not re.search(given.only, name):
            continue
        row, theirs, ours = make(), [], []
        script = next(
            file for folder in (given.yardsticks, own) if (file := folder / row.script).exists()
        )
        shutil.rmtree(work / "cache", ignore_errors=True)
        row.ours(0)  # fills the cache, and the system's
        for turn in range(1, given.repeats + 1):
            command = sys.executable, script.resolve(), row.model, row.data, "out"
            theirs.append(timed(work, *command, exits=(0,)).seconds * row.runs_of_script)
            ours.append(row.ours(turn))
        seconds, memory = median(run.seconds for run in ours), max(run.megabytes for run in ours)
        # A script's runs fall into a quick and a slow group, so its median could flatter us.
        times = f"{min(theirs):.2f} s | {seconds:.2f} s | {min(theirs) / seconds:.2f}x"
        print(f"| {name} | {times} | {memory:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
