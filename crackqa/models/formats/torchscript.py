"""A scripted or traced TorchScript file."""

from crackqa.models.base import Format, ModelFiles, Runtime
from crackqa.models.metadata import names_in, parsed, ultralytics_preprocess
from crackqa.models.pytorch import EXTRA, TORCH
from crackqa.models.pytorch.files import finder, read_member, require_trust
from crackqa.models.pytorch.runtime import module_runtime
from crackqa.record import ModelInfo
from crackqa.settings.schema import Graph


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    require_trust(trusted, "TorchScript")
    from torch.jit import _serialization  # since PyTorch 2.16, its loader has no public name

    with open(files.path, "rb") as stream:
        module = _serialization.load(stream, "cpu").eval()
    info = ModelInfo(preprocess=ultralytics_preprocess(_metadata(files)))
    return module_runtime(module, settings, info)


def _metadata(files: ModelFiles) -> dict[str, object]:
    return parsed(read_member(files.path, r"extra/config\.txt").decode(errors="replace"))


FORMAT = Format(
    "TorchScript",
    load,
    TORCH,
    suffixes=(".torchscript",),
    find=finder(r"constants\.pkl"),
    extra=EXTRA,
    class_names=lambda files, trusted: names_in(_metadata(files)),
)
