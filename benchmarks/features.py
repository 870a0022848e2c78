"""Every feature and interface, uncached, as a multiple of the default run on 500 small images."""

import re
import sys
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from statistics import median

from against_scripts import AS_TORCHVISION, TILES
from timing import CRACKQA, parser, timed
from workloads import exports, frame_set, image_set, label_files, torch_forms

from crackqa.pixels.perturbations import PERTURBATIONS

Command = list[object]

_RESNET = f"{AS_TORCHVISION}size = 224"
_TRUST, _ARCHITECTURE = "trust_model_code = true\n", 'architecture = "torchvision:resnet18"\n'
TORCH_FORMS = {
    "resnet.pth": _ARCHITECTURE + _RESNET,
    "resnet.safetensors": _ARCHITECTURE + _RESNET,
    "resnet.torchscript": _TRUST + _RESNET,
    "resnet.pt2": _TRUST + _RESNET,
    "resnet-timm": "",
    "resnet-transformers": "",
    "yolo.pt": _TRUST,
}
_LISTING = """
import pathlib, sys
from crackqa.checks import load_settings
from crackqa.evaluation import data_for
data_for(load_settings(None, dict(zip(["data", "images"], sys.argv[1:])), pathlib.Path()))
"""


def rows(work: Path, model: Path) -> dict[str, Callable[[], Command]]:
    """Lazy, so that only the sets of the chosen rows are generated."""

    def run(name: str, *options: object, model: Path = model, toml: str = "") -> Command:
        (work / "row.toml").write_text(toml)
        data = manifest(name) if "group" in toml else image_set(work, name)
        return [*CRACKQA, "run", model, data, "--no-cache", "--config", "row.toml", *options]

    def manifest(name: str) -> Path:
        files = sorted(image_set(work, name).glob("*/*"), key=lambda file: file.name)
        lines = (f"{file},{file.parent.name},{n // 20},{n % 50}" for n, file in enumerate(files))
        (work / "set.csv").write_text("\n".join(["path,label,scene,road", *lines]))
        return work / "set.csv"

    def under_pytest(*options: str) -> Command:
        # Hidden, or every later `crackqa run` would take it for a gate file of the project's own.
        (file := work / ".project/test_gate.py").parent.mkdir(exist_ok=True)
        file.write_text("from crackqa.suite import *\n")
        given = [f"--crackqa-model={model}", f"--crackqa-data={image_set(work, 'small')}"]
        return [sys.executable, "-m", "pytest", file, "--crackqa-no-cache", *given, *options]

    def mobilenet(file: str) -> Callable[[], Command]:
        return lambda: run("small", model=exports(work, model) / file)

    def corrected(name: str) -> Command:
        files = sorted((data := image_set(work, name)).glob("*/*"))[::25]
        lines = (f"{f.relative_to(data)},{sha256(f.read_bytes()).hexdigest()},,1" for f in files)
        (work / "corrections.csv").write_text("\n".join(["path,sha256,label,exclude", *lines]))
        return run(name, toml='corrections = "corrections.csv"')

    def in_tiles(count: int) -> Command:
        command = run("small", toml=TILES)
        return [frame_set(work, count) if one == work / "small" else one for one in command]

    def in_torch(form: str, name: str) -> Command:
        return run(name, model=torch_forms(work) / form, toml=TORCH_FORMS[form])

    def listed(file: str, count: int) -> Command:
        folder = label_files(work, count)
        images = [folder / "photos"] if file == "names.csv" else []
        return [sys.executable, "-c", _LISTING, folder / file, *images]

    production = "[production]\nprevalence = 0.05\ncrack_threshold = 0.6\nreview_below = 0.5"
    at_two_sizes: dict[str, Callable[[str], Command]] = {
        "A decision rule and a prevalence": lambda name: run(name, toml=production),
        "Bounds by places": lambda name: run(name, toml="confidence = 0.95"),
        "A survey of 10,000": lambda name: run(name, "--survey", image_set(work, "many")),
        "Corrections": corrected,
    }
    library = "import crackqa, sys; crackqa.evaluate(*sys.argv[1:], cache=False)"
    field_tests = "[robustness]\n" + "".join(f"{name} = 1\n" for name in PERTURBATIONS)
    statistics = 'confidence = 0.95\ngroup = "scene"\nslices = ["road"]'
    formats = (".pb", "-saved", ".keras", ".h5", ".tflite", ".onnx")
    return {
        "`crackqa run`": lambda: run("small"),
        "`crackqa verify`": lambda: [*CRACKQA, "verify", "reports/verdict.json", model],
        "`crackqa --help`": lambda: [*CRACKQA, "--help"],
        "`crackqa doctor`": lambda: [
            *CRACKQA,
            "doctor",
            model,
            image_set(work, "small"),
            "--no-cache",
        ],
        "`pytest`": under_pytest,
        "`pytest -n 2`": lambda: under_pytest("-n2"),
        "`evaluate()`": lambda: [sys.executable, "-c", library, model, image_set(work, "small")],
        "Chinese names": lambda: run("small", toml='language = "zh"'),
        "All 11 field tests": lambda: run("small", toml=field_tests),
        "A baseline": lambda: run("small", "--baseline", model),
        "500 PNGs at 640x480": lambda: run("png"),
        "500 JPEGs, each of another size": lambda: run("mixed"),
        "150 photos of 12 megapixels": lambda: run("phone"),
        **{
            f"MobileNetV2, diagnosed: mobilenet{end}": mobilenet(f"mobilenet{end}")
            for end in formats
        },
        **{
            f"{name}, {size}": partial(command, data)
            for size, data in (("500", "small"), ("5,000", "small x10"))
            for name, command in at_two_sizes.items()
        },
        **{
            f"PyTorch: {form}, {size} at 227x227": partial(in_torch, form, data)
            for size, data in (("200", "concrete /10"), ("2,000", "concrete"))
            for form in TORCH_FORMS
        },
        **{
            f"Only listing {file}, {count:,} rows": partial(listed, file, count)
            for count in (20_000, 200_000)
            for file in ("labels.csv", "labels.txt", "labels.xlsx", "names.csv")
        },
        "200 frames of 1920x1080 in tiles": lambda: in_tiles(200),
        "1,000 frames of 1920x1080 in tiles": lambda: in_tiles(1000),
        "10,000 images": lambda: run("many"),
        "10,000 images, bounds by 500 groups, 50 slices": lambda: run("many", toml=statistics),
        "100,000 images": lambda: run("huge"),
        "10,000 images, leaks from 100,000": lambda: run(
            "many", "--train", image_set(work, "huge")
        ),
    }


def main() -> None:
    given = parser(__doc__).parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    unit = None
    print("| Run | Time | Multiple | Peak memory |\n|---|---|---|---|")
    for name, command in rows(given.work, given.checkpoint).items():
        if unit is None or re.search(given.only, name):
            runs = [timed(given.work, *command())]
            runs += [
                timed(given.work, *command())
                for _ in range(given.repeats - 1)
                if runs[0].seconds < 10
            ]
            seconds, memory = median(r.seconds for r in runs), max(r.megabytes for r in runs)
            unit = unit or seconds
            shown = f"{memory:.0f} MB" if seconds > 1 else ""
            print(f"| {name} | {seconds:.2f} s | {seconds / unit:.2f} | {shown} |", flush=True)


if __name__ == "__main__":
    main()
