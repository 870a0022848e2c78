"""A folder as timm or Hugging Face Transformers saves it: config.json beside the weights."""

import json
from pathlib import Path
from typing import Any

from crackqa.errors import CrackQAError, import_extra
from crackqa.models.base import Format, ModelFiles, Runtime
from crackqa.models.metadata import names_in
from crackqa.models.pytorch import EXTRA, TORCH, weights
from crackqa.models.pytorch.files import require_trust
from crackqa.models.pytorch.processor import processor_preprocess
from crackqa.models.pytorch.runtime import module_runtime, timm_preprocess
from crackqa.record import ModelInfo
from crackqa.settings.schema import Graph
from crackqa.text import listing

_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    config = _config(files)
    if "architecture" not in config:
        return _load_with_transformers(files, settings, config, trusted)
    name, stated = f"timm:{config['architecture']}", config.get("pretrained_cfg", config)
    arguments = {"in_chans": stated.get("input_size", [3])[0], **(config.get("model_args") or {})}
    if pool := config.get("global_pool"):
        arguments["global_pool"] = pool
    file = files.parts.get("model.safetensors") or files.parts["pytorch_model.bin"]
    state = weights.read_checkpoint(file, trusted)
    module = weights.filled(weights.build(name, **arguments), state, name)
    module.pretrained_cfg = None  # the architecture's default, where the folder has its own
    return module_runtime(module, settings, ModelInfo(preprocess=timm_preprocess(stated)))


def _load_with_transformers(
    files: ModelFiles, settings: Graph, config: dict[str, Any], trusted: bool
) -> Runtime:
    if "auto_map" in config:
        require_trust(trusted, "a model with its own code")
    transformers = import_extra("transformers", "torch", "A Hugging Face folder")
    how = {"local_files_only": True, "trust_remote_code": trusted}
    module, report = transformers.AutoModelForImageClassification.from_pretrained(
        files.path, output_loading_info=True, **how
    )
    if report["missing_keys"]:  # which the library would fill at random
        raise CrackQAError(
            f"Its weights lack {listing(sorted(report['missing_keys']))}. Save the trained "
            "classifier with save_pretrained(), not its backbone."
        )
    steps = {}
    if "preprocessor_config.json" in files.parts:
        steps = processor_preprocess(
            transformers.AutoImageProcessor.from_pretrained(files.path, **how)
        )
    return module_runtime(module.float().eval(), settings, ModelInfo(preprocess=steps))


def find(path: Path) -> ModelFiles | None:
    folder = path.parent if path.name == "config.json" else path
    if not (folder / "config.json").is_file():
        return None
    found = next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHTS)), [])
    others = [*folder.glob("config.json"), *folder.glob("preprocessor_config.json")]
    parts = {file.name: str(file) for file in (*found, *others, *folder.glob("modeling*.py"))}
    return ModelFiles(str(folder), parts) if found else None


def class_names(files: ModelFiles, trusted: bool) -> tuple[str, ...]:
    config = _config(files)
    return names_in(config) or names_in(config.get("pretrained_cfg", {}))


def _config(files: ModelFiles) -> dict[str, Any]:
    return dict(json.loads(Path(files.parts["config.json"]).read_bytes()))


FORMAT = Format("Hugging Face folder", load, TORCH, find=find, extra=EXTRA, class_names=class_names)
