import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from crackqa import CrackQAError, evaluate
from crackqa.checks import load_settings
from crackqa.samples.image_files import is_image
from crackqa.verdict.verify import objections

import kit

pytestmark = pytest.mark.filterwarnings("ignore")
PLAIN = {"size": 8, "scale": "0..1", "resize": "pillow-bilinear"}
BUILD = """
from torch import nn

def build():
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(3, 1000))
"""


@pytest.fixture
def module(torch):
    nn = torch.nn
    made = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(3, 5))
    made.load_state_dict(
        {"3.weight": torch.tensor(kit.WEIGHTS.T), "3.bias": torch.tensor(kit.BIAS)}
    )
    return made


@pytest.fixture
def build(tmp_path):
    (tmp_path / "model.py").write_text(BUILD)
    return f"{tmp_path}/model.py:build"


def test_a_module_in_training_is_judged_in_eval_mode_and_left_as_it_was(module, weak):
    result = evaluate(module, weak, preprocess=PLAIN)
    assert kit.failed(result) == ["recall[block]"]
    assert all(part.training for part in module.modules())


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("m.pt", lambda state: state),
        ("m.pth", lambda state: {"epoch": 3, "model": state, "optimizer": {"lr": 0.1}}),
        ("m.pth.tar", lambda state: {"state_dict": {f"module.{k}": v for k, v in state.items()}}),
        ("m.ckpt", lambda state: {"state_dict": {f"net.{k}": v.half() for k, v in state.items()}}),
        (
            "m.ckpt",
            lambda state: {"loss_fn.weight": state["3.bias"]} | {f"a.{k}": state[k] for k in state},
        ),
        ("m.safetensors", None),
    ],
)
def test_weights_need_no_trust(name, wrap, torch, module, build, good, tmp_path):
    from safetensors.torch import save_file

    file = tmp_path / name
    torch.save(wrap(module.state_dict()), file) if wrap else save_file(module.state_dict(), file)
    settings = {"architecture": build, "preprocess": PLAIN}
    record = evaluate(file, good, **settings).record
    assert (record.verdict, record.model.format) == ("accepted", "PyTorch weights")
    assert objections(record, str(file), load_settings(None, settings, tmp_path)) == []
    (tmp_path / "model.py").write_text(BUILD.replace("Dropout", "ReLU"))
    assert objections(record, str(file), load_settings(None, settings, tmp_path))


@pytest.mark.parametrize("form", ["script", "export", "pickled"])
def test_what_can_run_code_needs_trust(form, torch, module, good, tmp_path):
    file, example = tmp_path / "m.pt", (torch.zeros(1, 3, 8, 8),)
    module.eval()
    with file.open("wb") as stream:
        if form == "export":
            torch.export.save(torch.export.export(module, example), stream)
        elif form == "script":
            stream.write(torch.jit._trace.trace(module, example).save_to_buffer())
        else:
            torch.save(module, stream)
    with pytest.raises(CrackQAError, match="trust_model_code = true"):
        evaluate(file, good, preprocess=PLAIN)
    assert evaluate(file, good, preprocess=PLAIN, trust_model_code=True)


def test_an_export_in_training_mode_is_not_repeatable(torch, module, good, tmp_path):
    torch.export.save(torch.export.export(module, (torch.zeros(2, 3, 8, 8),)), tmp_path / "m.pt2")
    result = evaluate(tmp_path / "m.pt2", good, preprocess=PLAIN, trust_model_code=True)
    assert "repeatable" in kit.failed(result)


def test_weights_are_loaded_strictly(torch, module, build, good, tmp_path):
    torch.save({"3.weight": module[3].weight.data, "4.scale": torch.ones(1)}, tmp_path / "m.pt")
    with pytest.raises(CrackQAError, match=r"(?s)3\.bias is missing.*4\.scale is left over"):
        evaluate(tmp_path / "m.pt", good, architecture=build, preprocess=PLAIN)


@pytest.mark.parametrize(
    "architecture", ["timm:mobilenetv3_small_050", "torchvision:squeezenet1_1"]
)
def test_the_architecture_that_fits_is_suggested_and_works(architecture, torch, good, tmp_path):
    import timm
    import torchvision

    library, _, name = architecture.partition(":")
    make = timm.create_model if library == "timm" else torchvision.models.get_model
    torch.save(make(name, num_classes=5).state_dict(), tmp_path / "m.pth")
    with pytest.raises(CrackQAError, match=f'architecture = "{architecture}"'):
        evaluate(tmp_path / "m.pth", good)
    result = evaluate(tmp_path / "m.pth", good, architecture=architecture, preprocess={"size": 32})
    assert result.predictions.scores.shape == (150, 5)
    assert {"resize", "scale"} <= set(result.record.model.assumed)


@pytest.mark.parametrize(
    ("architecture", "words"),
    [("resnet18", '"timm:resnet18"'), ("timm:hf-hub:timm/resnet18", "timm has no such model")],
)
def test_an_architecture_is_never_fetched(architecture, words, torch, module, good, tmp_path):
    torch.save(module.state_dict(), tmp_path / "m.pt")
    with pytest.raises(CrackQAError, match=words):
        evaluate(tmp_path / "m.pt", good, architecture=architecture)


def test_an_architecture_for_another_format_is_an_error(checkpoint, good):
    with pytest.raises(CrackQAError, match="`architecture` would have no effect"):
        evaluate(checkpoint, good, architecture="timm:resnet18")


def test_an_assumed_crop_must_not_carry_the_pass(torch, module, tmp_path):
    for label in range(5):
        (tmp_path / str(label)).mkdir()
        for number in range(30):
            pixels = kit.picture((label + 1) % 5, 100 * label + number, (32, 160))
            pixels[:, 64:96] = kit.picture(label, 100 * label + number)
            Image.fromarray(pixels).save(tmp_path / f"{label}/{number}.png")
    module.pretrained_cfg = {"input_size": (3, 8, 8), "crop_pct": 1}
    with pytest.raises(CrackQAError, match="depends on the short_side, which was only assumed"):
        evaluate(module, tmp_path)
    assert evaluate(module, tmp_path, preprocess={"size": 8, "short_side": 8})


@pytest.mark.parametrize("kind", ["ResNet", "ViT"])
def test_a_hugging_face_folder_settles_names_and_pixels(kind, torch, tmp_path):
    import transformers

    names = ["c", "a", "b"]
    how = {"id2label": dict(enumerate(names))}
    torch.manual_seed(0)
    if kind == "ResNet":
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], **how)
        processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 23})
    else:
        sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
        config = transformers.ViTConfig(image_size=32, **sizes, **how)
        processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    model.save_pretrained(tmp_path / "m")
    processor.save_pretrained(tmp_path / "m")
    for number in range(12):
        (tmp_path / "set" / names[number % 3]).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(kit.picture(number % 3, number, (40, 45 + number)))
        picture.save(tmp_path / f"set/{names[number % 3]}/{number}.png")
    result = evaluate(tmp_path / "m", tmp_path / "set")
    pictures = [Image.open(tmp_path / "set" / path) for path in result.predictions.paths]
    theirs = model(**processor(pictures, return_tensors="pt")).logits.detach().numpy()
    assert (result.record.classes, result.record.model.assumed) == (tuple(names), ())
    assert np.abs(result.predictions.scores - theirs).max() < 1e-5
    config.save_pretrained(tmp_path / "backbone")
    model.base_model.save_pretrained(tmp_path / "backbone")
    with pytest.raises(CrackQAError, match="Its weights lack classifier"):
        evaluate(tmp_path / "backbone", tmp_path / "set")


def test_the_command_imports_no_tensorflow(torch, module, build, good, tmp_path):
    torch.save(module.state_dict(), tmp_path / "m.pt")
    lines = [f"architecture = {json.dumps(build)}", "[preprocess]", "size = 8", 'scale = "0..1"']
    (tmp_path / "crackqa.toml").write_text("\n".join(lines))
    script = (
        "import sys; from crackqa.cli import main; status = main(sys.argv[1:]);"
        "sys.exit(status or any(name.startswith(('tensorflow', 'keras')) for name in sys.modules))"
    )
    command = [sys.executable, "-c", script, "run", "m.pt", str(good)]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_ultralytics_does_not_change_what_is_a_picture(tmp_path):
    pytest.importorskip("ultralytics")
    (tmp_path / "notes.txt").write_text("BMW on the left")
    assert not is_image(str(tmp_path / "notes.txt"))


def test_two_sets_of_weights_are_a_choice(torch, module, build, good, tmp_path):
    torch.save(dict.fromkeys(["model", "model_ema"], module.state_dict()), tmp_path / "m.pth")
    with pytest.raises(CrackQAError, match="two sets of weights, model and model_ema"):
        evaluate(tmp_path / "m.pth", good, architecture=build, preprocess=PLAIN)


def test_a_baseline_is_fed_at_its_own_size(torch, module, tmp_path):
    import timm

    data = kit.make_set(tmp_path / "set", kit.diagonal(1))
    old = timm.create_model("resnet10t", num_classes=5)
    old.pretrained_cfg |= {"input_size": (3, 32, 32), "crop_pct": 1.0, "test_input_size": None}
    timm.models.save_for_hf(old, tmp_path / "old", safe_serialization=True)
    record = evaluate(module, data, preprocess=PLAIN, baseline=tmp_path / "old").record
    assert list(record.baseline.model.preprocess["size"]) == [32, 32]
    weights = {"model": tmp_path / "old/model.safetensors", "architecture": "timm:resnet10t"}
    with pytest.raises(CrackQAError, match=r"Set `size` under \[baseline.preprocess\]"):
        evaluate(module, data, preprocess=PLAIN, baseline=weights | {"preprocess": {}})


def test_a_model_that_refuses_channels_last_is_run_without(torch, good, tmp_path):
    (tmp_path / "model.py").write_text(
        "from torch import nn\nclass Flat(nn.Linear):\n"
        "    def forward(self, x): return super().forward(x.view(len(x), -1))\n"
        "def build(): return Flat(192, 5)"
    )
    weights = torch.tensor(kit.WEIGHTS.T).repeat_interleave(64, dim=1) / 64
    torch.save({"weight": weights, "bias": torch.tensor(kit.BIAS)}, tmp_path / "m.pth")
    build = f"{tmp_path}/model.py:build"
    assert evaluate(tmp_path / "m.pth", good, architecture=build, preprocess=PLAIN)


def test_the_command_ends_quietly(torch, cli, tmp_path):
    import timm

    model = timm.create_model("test_resnet", num_classes=5)
    timm.models._hub.save_for_hf(model, tmp_path / "folder", safe_serialization=True)
    result = cli("doctor", "folder", kit.make_set(tmp_path / "few", kit.diagonal(2)))
    assert ("Hugging Face" in result.stdout, result.stderr) == (True, "")
