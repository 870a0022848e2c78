"""Run a module on an NVIDIA GPU, at full precision."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from crackqa.models.devices import gpu


def move_if_it_runs(module: Any, trial: Callable[[], object]) -> None:
    """A quantised layer, or a tensor that is no parameter or buffer, keeps it on the CPU."""
    import torch

    is_traced = isinstance(module, torch.fx.GraphModule | torch.jit.ScriptModule)  # for the CPU
    if is_traced or not (gpu() and torch.cuda.is_available()):
        return
    try:
        module.cuda()
        trial()
    except Exception as error:
        if "cuda" in str(error).lower():  # or else the trial's size was a wrong guess
            module.cpu()


@contextmanager
def without_tf32(tensor: Any) -> Iterator[None]:
    """Where it is on a GPU. The caller's own choices come back afterwards."""
    from torch.backends import cuda, cudnn

    with ExitStack() as undo:
        for backend in (cuda.matmul, cudnn.conv, cudnn.rnn) if tensor.is_cuda else ():
            undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "ieee"
        yield
