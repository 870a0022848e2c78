"""Start TensorFlow quietly and, for a graph, import only the part that runs one."""

import gc
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

_MODULES = {
    "config": "tensorflow.core.protobuf.config_pb2",
    "graph": "tensorflow.core.framework.graph_pb2",
    "meta_graph": "tensorflow.core.protobuf.meta_graph_pb2",
    "saved_model": "tensorflow.core.protobuf.saved_model_pb2",
    "session": "tensorflow.python.client.session",
    "importer": "tensorflow.python.framework.importer",
    "ops": "tensorflow.python.framework.ops",
    "registry": "tensorflow.python.framework.op_def_registry",
    "tensor_util": "tensorflow.python.framework.tensor_util",
}
# A user's own values win.
ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "1",  # off by default on AMD, where it halves the time
    "NVIDIA_TF32_OVERRIDE": "0",  # full precision on a GPU
}


@contextmanager
def starting_runtime() -> Iterator[None]:
    """Native libraries log straight to the standard error stream, whatever they are told."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    collecting = gc.isenabled()
    gc.disable()  # importing makes a million objects and no garbage
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(original, 2)
        os.close(original)
        if collecting:
            gc.enable()


@cache
def core() -> SimpleNamespace:
    """The modules above, without `tensorflow/__init__.py`, which takes three times as long.

    An empty package stands in while they load and is then taken away, so a later
    `import tensorflow` runs in full and finds these modules ready.
    """
    bare = "tensorflow" not in sys.modules
    if bare:
        spec = importlib.util.find_spec("tensorflow")
        if spec is None:
            raise ModuleNotFoundError("TensorFlow is not installed: pip install tensorflow")
        sys.modules["tensorflow"] = importlib.util.module_from_spec(spec)
    try:
        if bare:  # the package's own first steps; modules read the switch as they load
            importlib.import_module("tensorflow.python.pywrap_tensorflow")
            importlib.import_module("tensorflow.python.tf2").enable()
        modules = {name: importlib.import_module(path) for name, path in _MODULES.items()}
    finally:
        if bare:
            del sys.modules["tensorflow"]
    return SimpleNamespace(**modules)
