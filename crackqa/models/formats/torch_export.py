"""A .pt2 file from `torch.export`."""

from crackqa.errors import CrackQAError
from crackqa.models.base import Format, ModelFiles, Runtime, open_shape
from crackqa.models.pytorch import EXTRA, TORCH
from crackqa.models.pytorch.files import finder, require_trust
from crackqa.models.pytorch.runtime import module_runtime
from crackqa.record import ModelInfo
from crackqa.settings.schema import Graph


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    require_trust(trusted, "a torch.export file")
    import torch

    with open(files.path, "rb") as stream:  # by its path, it would have to be called .pt2
        program = torch.export.load(stream)
    names = program.graph_signature.user_inputs
    if len(names) != 1:
        raise CrackQAError(f"It takes {len(names)} inputs. Export one that takes only the image.")
    [image] = (node.meta["val"] for node in program.graph.nodes if node.name == names[0])
    module = program.module()
    for part in module.modules():  # its mode was fixed when it was exported, and eval() refuses
        part.training = False
    return module_runtime(module, settings, ModelInfo(open_shape(image.shape)))


FORMAT = Format(
    "torch.export",
    load,
    TORCH,
    suffixes=(".pt2",),
    find=finder(r"models/.*\.json|serialized_exported_program\.json"),
    extra=EXTRA,
)
