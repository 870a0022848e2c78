"""Models trained on real photographs give the predictions of their own libraries."""

import shutil

import pytest
from PIL import Image

from crackqa import CrackQAError, evaluate

import kit

pytestmark = pytest.mark.filterwarnings("ignore")
SIZE = 96
PREPROCESS = {"size": SIZE, "short_side": 109, "resize": "pillow-bicubic", "scale": "imagenet"}


@pytest.fixture(scope="module")
def named(roads, tmp_path_factory):
    """The set in folders by name, which these libraries put in alphabetical order."""
    root = tmp_path_factory.mktemp("named") / "val"
    for index, name in enumerate(kit.NAMES):
        shutil.copytree(roads / f"validation/{index}", root / name, copy_function=shutil.copyfile)
    return root


@pytest.fixture(scope="module")
def tuned(torch, roads):
    """A ResNet-18 with a head fitted to the roads, and what its own loop predicts."""
    import timm
    from torchvision.datasets import ImageFolder

    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=5).eval()
    model.pretrained_cfg |= {"input_size": (3, SIZE, SIZE), "crop_pct": 0.875}
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    loader = torch.utils.data.DataLoader(ImageFolder(roads / "validation", transform), 50)
    with torch.no_grad():
        batches = [(model.forward_head(model.forward_features(x), True), y) for x, y in loader]
    features, labels = map(torch.cat, zip(*batches, strict=True))
    optimiser = torch.optim.Adam(model.fc.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model.fc(features[::2]), labels[::2]).backward()
        optimiser.step()
    with torch.no_grad():
        return model, torch.cat([model(images).argmax(1) for images, _ in loader]).tolist()


def test_a_timm_model_in_each_form(torch, tuned, roads, tmp_path):
    import timm
    from safetensors.torch import save_file

    (model, expected), example = tuned, (torch.zeros(2, 3, SIZE, SIZE),)
    state, trust = model.state_dict(), {"trust_model_code": True, "preprocess": PREPROCESS}
    program = torch.export.export(model, example, dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    torch.export.save(program, tmp_path / "m.pt2")
    torch.jit._trace.trace(model, example).save(tmp_path / "script.pt")
    torch.save(state, tmp_path / "m.pth")
    torch.save(
        {"state_dict": {f"model.{key}": one for key, one in state.items()}}, tmp_path / "m.ckpt"
    )
    save_file(state, tmp_path / "m.safetensors")
    timm.models._hub.save_for_hf(model, tmp_path / "folder", safe_serialization=True)
    forms = {
        "m.pt2": trust,
        "script.pt": trust,
        "m.pth": {"architecture": "torchvision:resnet18", "preprocess": PREPROCESS},
        "m.ckpt": {"architecture": "timm:resnet18", "preprocess": PREPROCESS},
        "m.safetensors": {"architecture": "timm:resnet18", "preprocess": PREPROCESS},
        "folder": {},
    }
    assert len(set(expected)) == 5
    for source, settings in [(model, {}), *((tmp_path / name, one) for name, one in forms.items())]:
        result = evaluate(source, roads / "validation", **settings)
        assert result.predictions.predicted.tolist() == expected, source
    assert result.record.model.assumed == ()


def test_a_yolo_classifier_and_its_exports(torch, named, tmp_path, monkeypatch):
    for name, value in {"OFFLINE": "true", "AUTOINSTALL": "false", "CONFIG_DIR": tmp_path}.items():
        monkeypatch.setenv(f"YOLO_{name}", str(value))
    yolo = pytest.importorskip("ultralytics")
    from ultralytics.data.augment import classify_transforms
    from ultralytics.nn.tasks import ClassificationModel

    torch.manual_seed(0)
    network, files = ClassificationModel("yolo11n-cls.yaml", nc=5), sorted(named.glob("*/*"))
    network.names = dict(enumerate(kit.NAMES[::-1]))
    network.transforms = classify_transforms(64)
    images = torch.stack([network.transforms(Image.open(file)) for file in files])
    labels = torch.tensor([kit.NAMES[::-1].index(file.parent.name) for file in files])
    optimiser = torch.optim.Adam(network.parameters(), 0.002)
    for some in torch.randint(len(files), (120, 24)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(images[some]), labels[some]).backward()
        optimiser.step()
    arguments = {"task": "classify", "imgsz": 64}
    torch.save({"model": network.half(), "train_args": arguments}, tmp_path / "best.pt")
    model = yolo.YOLO(tmp_path / "best.pt")
    theirs = {one.path: one.probs.top1 for one in model.predict([*map(str, files)], verbose=False)}
    expected = dict(zip(files, theirs.values(), strict=True))
    assert len(set(expected.values())) > 2
    with pytest.raises(CrackQAError, match="trust_model_code = true"):
        evaluate(tmp_path / "best.pt", named)
    exports = [model.export(format="onnx", simplify=False), model.export(format="torchscript")]
    for file in (tmp_path / "best.pt", *exports):
        result = evaluate(file, named, trust_model_code=True)
        assert (result.record.classes, result.record.model.assumed) == (tuple(kit.NAMES[::-1]), ())
        ours = result.predictions.predicted.tolist()
        assert ours == [expected[named / path] for path in result.predictions.paths], file
