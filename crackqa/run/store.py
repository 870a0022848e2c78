"""What a run works out, each thing once: in one process or, under xdist, once among them all."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any


class SharedStore:
    """With a `folder`, which is made only when something is stored, processes share it."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._values: dict[str, Any] = {}

    def get(self, name: str) -> Any:
        if name not in self._values and self.folder and (self.folder / name).exists():
            self._values[name] = pickle.loads((self.folder / name).read_bytes())
        return self._values.get(name)

    def once(self, name: str, make: Callable[[], Any]) -> Any:
        if self.get(name) is None and self.folder is None:
            self._values[name] = make()
        elif self.get(name) is None and self.folder:
            from filelock import FileLock

            self.folder.mkdir(mode=0o700, exist_ok=True)  # private, so its pickles are our own
            with FileLock(self.folder / f"{name}.lock"):
                if self.get(name) is None:
                    self._values[name] = make()
                    draft = self.folder / f"{name}.part"
                    draft.write_bytes(pickle.dumps(self._values[name]))
                    draft.replace(self.folder / name)
        return self._values[name]
