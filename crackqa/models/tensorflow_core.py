"""Start TensorFlow quietly and, for a graph, import only the part that runs one."""

import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from pkgutil import resolve_name
from types import ModuleType, SimpleNamespace
from typing import Any

from crackqa.collector import without_collecting
from crackqa.errors import explained

# By its name in `tf.compat.v1`, where each is kept. That is private, and may move in any release.
_PRIVATE_HOMES = {
    "ConfigProto": "tensorflow.core.protobuf.config_pb2:ConfigProto",
    "GraphDef": "tensorflow.core.framework.graph_pb2:GraphDef",
    "MetaGraphDef": "tensorflow.core.protobuf.meta_graph_pb2:MetaGraphDef",
    "Session": "tensorflow.python.client.session:Session",
    "import_graph_def": "tensorflow.python.framework.importer:import_graph_def",
    "Graph": "tensorflow.python.framework.ops:Graph",
    "get_static_value": "tensorflow.python.framework.tensor_util:constant_value",
}
ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
"""Off by default on AMD. It halves the time of a batch, but can slow a lone image 200 times."""
# A user's own values win.
ENVIRONMENT = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    ONEDNN: "1",
    "NVIDIA_TF32_OVERRIDE": "0",  # full precision on a GPU
}


# TensorFlow starts once in a process, so these hold for the whole of it.
_unwanted: list[str] = []
_left_unset: set[str] = set()


def expect_lone_images() -> None:
    """Call it before any model is restored, if one is to be timed or fed an image at a time."""
    _left_unset.add(ONEDNN)


def skip_keras_extras() -> None:
    """For a process that runs none of the user's code: Keras then goes without plots and audio."""
    _unwanted[:] = ["cv2", "matplotlib", "pandas", "scipy", "sklearn"]


@contextmanager
def without_keras_extras() -> Iterator[None]:
    """Keras imports them if it can, which takes over a second. Other threads still find them."""
    importer = threading.current_thread()

    def find_spec(name: str, *_: object) -> None:
        if name in _unwanted and threading.current_thread() is importer:
            raise ModuleNotFoundError(name, name=name)

    sys.meta_path.insert(0, finder := SimpleNamespace(find_spec=find_spec))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Native libraries log straight to the standard error stream, whatever they are told."""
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


@contextmanager
def starting_runtime(*, with_onednn: bool) -> Iterator[None]:
    for name, value in ENVIRONMENT.items():
        if name not in _left_unset and (with_onednn or name != ONEDNN):
            os.environ.setdefault(name, value)
    with without_collecting(), _lazy_binding(), quiet_libraries():
        yield


@contextmanager
def _lazy_binding() -> Iterator[None]:
    """Most of a runtime's symbols are never called, and binding them takes a fifth of its start."""
    with ExitStack() as undo:
        if sys.platform == "linux":
            undo.callback(sys.setdlopenflags, flags := sys.getdlopenflags())
            sys.setdlopenflags(flags & ~os.RTLD_NOW | os.RTLD_LAZY)
        yield


def tensorflow_has_gpu() -> bool:
    return bool(import_module("tensorflow").config.get_visible_devices("GPU"))


def has_started() -> bool:
    return "tensorflow" in sys.modules or core.cache_info().currsize > 0


@cache
def core() -> Any:
    """The names above, if possible without `tensorflow/__init__.py`, which takes far longer."""
    if "tensorflow" not in sys.modules:
        with suppress(Exception), _bare_package():
            import_module("tensorflow.python.pywrap_tensorflow")  # the package's own first steps
            import_module("tensorflow.python.tf2").enable()
            return SimpleNamespace(**{n: resolve_name(home) for n, home in _PRIVATE_HOMES.items()})
    with explained("TensorFlow cannot be imported", "Install it again: pip install tensorflow."):
        return import_module("tensorflow").compat.v1


@cache
def op_definition(op: str) -> Any:
    """None for an operation that this TensorFlow lacks."""
    with suppress(Exception):
        return core().Graph().op_def_for_type(op)


def saved_model_message() -> Any:
    """An empty one, from which a graph's message can be had too. No runtime is started for it."""
    return _saved_model_type()()


@cache
def _saved_model_type() -> Any:
    name = "tensorflow.core.protobuf.saved_model_pb2:SavedModel"
    with suppress(Exception), _bare_package():
        return resolve_name(name)
    core()
    return resolve_name(name)


@contextmanager
def _bare_package() -> Iterator[None]:
    """An empty package stands in for TensorFlow, and what loads under it is then put aside.

    Any later import of TensorFlow, or of a part of it, therefore runs in full as usual.
    """
    if "tensorflow" in sys.modules:
        yield
        return
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("TensorFlow is not installed: pip install tensorflow")
    sys.modules["tensorflow"] = importlib.util.module_from_spec(spec)
    if isinstance(spec.loader, _Resumer):
        sys.modules.update(spec.loader.loaded)
    try:
        yield
    finally:
        del sys.modules["tensorflow"]
        sys.meta_path.insert(0, _Resumer(spec.origin))


class _Resumer(SourceFileLoader):
    """Holds the modules that are already loaded, and hands them back to `import tensorflow`."""

    def __init__(self, init_file: str) -> None:
        super().__init__("tensorflow", init_file)
        names = [name for name in sys.modules if name.startswith("tensorflow.")]
        self.loaded = {name: sys.modules.pop(name) for name in names}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        return importlib.util.spec_from_file_location(name, self.path, loader=self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules.update(self.loaded)
        super().exec_module(module)
