"""A state dict, and the architecture that it fills."""

import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from crackqa.errors import CrackQAError, explained, import_extra
from crackqa.models.pytorch.files import require_trust
from crackqa.text import itemised, listing, toml_value

State = dict[str, Any]

_HOLDERS = ("state_dict", "model_state_dict", "model_state", "model", "net")
_AVERAGED = ("state_dict_ema", "model_ema", "ema", "ema_state_dict")
_OF_THE_LOSS = re.compile(r"(criterion|loss\w*)\.(pos_)?weight")
_MOST_SUGGESTED, _MOST_TRIED = 3, 300


def read_checkpoint(file: str, trusted: bool) -> Any:
    """A state dict, or with `trusted` perhaps a whole module."""
    import torch

    if file.lower().endswith(".safetensors"):
        return import_extra("safetensors.torch", "torch", "A .safetensors file").load_file(file)
    try:
        saved = torch.load(file, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        require_trust(trusted, "a file with more than weights in it")
        saved = torch.load(file, "cpu", weights_only=False)
    while isinstance(saved, Mapping) and not all(map(torch.is_tensor, saved.values())):
        kinds = Mapping | torch.nn.Module
        if not (keys := [key for key in _HOLDERS if isinstance(saved.get(key), kinds)]):
            raise CrackQAError(
                f"It holds {listing(saved)}, but no weights under {listing(_HOLDERS)}. Save "
                "model.state_dict() alone."
            )
        if averaged := [key for key in _AVERAGED if isinstance(saved.get(key), kinds)]:
            raise CrackQAError(
                f"It holds two sets of weights, {keys[0]} and {averaged[0]}. Save the one that "
                f'will be shipped alone, as in torch.save(checkpoint["{averaged[0]}"], "ship.pth").'
            )
        saved = saved[keys[0]]
    return saved


def build(architecture: Any, **arguments: Any) -> Any:
    """With random weights, so nothing is downloaded."""
    if callable(architecture):
        return architecture()
    library, _, name = architecture.partition(":")
    with explained(
        f"Cannot build {architecture}", "Check `architecture`, or remove it for a hint."
    ):
        if library == "timm":
            timm = import_extra("timm", "torch", "A timm architecture")
            if not timm.is_model(name):  # a hub's name would be downloaded
                raise LookupError("timm has no such model")
            return timm.create_model(name, pretrained=False, **arguments)
        return import_extra("torchvision.models", "torch", "This architecture").get_model(name)


def filled(module: Any, state: State, architecture: object) -> Any:
    """Strictly, but for the size of its heads."""
    import torch

    if not isinstance(module, torch.nn.Module):
        raise CrackQAError(f"{architecture} must return an nn.Module, not {type(module).__name__}.")
    own, faults = _fitted(module, state)
    if faults:
        raise CrackQAError(
            f"Its weights do not fit {architecture}:{itemised(faults[:6])}\n{suggestion_for(state)}"
        )
    module.load_state_dict(own, strict=True)
    return module.eval()


def suggestion_for(state: State) -> str:
    fitting = list(islice(_fitting(state), _MOST_SUGGESTED))
    if not fitting:
        return (
            "No usual timm or torchvision architecture has its keys and shapes. Name a function of "
            "yours that builds the model, at the top of the settings:\n\n"
            'architecture = "model.py:build"'
        )
    others = (
        f" So do {listing(fitting[1:])}; choose the one that was trained." if fitting[1:] else ""
    )
    return (
        f"Its keys and shapes fit {fitting[0]}.{others} Put this at the top of the settings:\n\n"
        f"architecture = {toml_value(fitting[0])}"
    )


def _fitted(module: Any, state: State) -> tuple[State, list[str]]:
    """The weights under the module's own keys, and what is amiss. Its heads take their size."""
    import torch

    wanted = module.state_dict()
    own = max(_unwrapped(state), key=lambda one: len(one.keys() & wanted.keys()))
    kinds = torch.nn.Linear | torch.nn.Conv2d
    layers = [(name, one) for name, one in module.named_modules() if isinstance(one, kinds)]
    classes = layers and len(layers[-1][1].weight)
    for name, layer in layers:
        saved = own.get(f"{name}.weight")
        is_head = isinstance(layer, torch.nn.Linear) or layer is layers[-1][1]
        if is_head and saved is not None and layer.weight.shape == (classes, *saved.shape[1:]):
            for key, weight in list(layer.named_parameters(recurse=False)):
                resized = weight.new_empty(len(saved), *weight.shape[1:])
                setattr(layer, key, torch.nn.Parameter(resized))
    wanted = module.state_dict()
    # Files from before PyTorch 0.4.1 lack these counters, which only training uses.
    own = {key: one for key, one in wanted.items() if key.endswith("num_batches_tracked")} | own
    faults = [f"{key} is missing" for key in wanted if key not in own]
    faults += [f"{key} is left over" for key in own if key not in wanted]
    return own, faults + [
        f"{key} has shape {list(own[key].shape)}, not {list(one.shape)}"
        for key, one in wanted.items()
        if key in own and own[key].shape != one.shape
    ]


def _unwrapped(state: State) -> Iterator[State]:
    """As it is, and without each prefix that DataParallel or Lightning has put on all its keys."""
    yield (state := {key: one for key, one in state.items() if not _OF_THE_LOSS.fullmatch(key)})
    while len({key.partition(".")[0] for key in state}) == 1 and all("." in key for key in state):
        state = {key.partition(".")[2]: one for key, one in state.items()}
        yield state


def _fitting(state: State) -> Iterator[str]:
    keys = {key for one in _unwrapped(state) for key in one}
    return (name for name in _candidates(keys)[:_MOST_TRIED] if _fits(name, state))


def _fits(architecture: str, state: State) -> bool:
    import torch

    with suppress(Exception), torch.device("meta"):  # not every one can be built so
        return not _fitted(build(architecture), state)[1]
    return False


def _candidates(keys: set[str]) -> list[str]:
    """The plainest names first. timm tells each one's first and last layers without building it."""
    names = []
    with suppress(ImportError):
        import timm

        for name in timm.list_models():
            config = timm.get_pretrained_cfg(name, allow_unregistered=True)
            ends = (getattr(config, key, None) for key in ("first_conv", "classifier"))
            if all(
                f"{end if isinstance(end, str) else end and end[0]}.weight" in keys for end in ends
            ):
                names.append(f"timm:{name}")
    with suppress(ImportError):
        from torchvision import models

        names += [f"torchvision:{name}" for name in models.list_models(models)]
    return sorted(names, key=lambda name: len(name.partition(":")[2]))
