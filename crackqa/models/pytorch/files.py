"""Tell PyTorch's files apart by their content, without loading them."""

import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from crackqa.errors import CrackQAError
from crackqa.models.base import ModelFiles


def finder(member: str, holding: bytes = b"") -> Callable[[Path], ModelFiles | None]:
    """Finds an archive with such a member, in which `holding` occurs."""

    def find(path: Path) -> ModelFiles | None:
        if (
            not path.is_file()
            or holding not in (content := read_member(path, member))
            or not content
        ):
            return None
        return ModelFiles(str(path), {"": str(path)})

    return find


def read_member(path: Path | str, member: str) -> bytes:
    """Empty if there is none. PyTorch puts all members in one folder, of any name."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if re.fullmatch(rf"([^/]*/)?({member})", name):
                return archive.read(name)
    return b""


def require_trust(trusted: bool, what: str) -> None:
    if not trusted:
        raise CrackQAError(
            f"Loading {what} can run any code that the file holds. If you trust where it came "
            "from, put this at the top of the settings:\n\ntrust_model_code = true"
        )
