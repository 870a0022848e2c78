"""Lines of `path label`, as Caffe, MMPreTrain and PaddleClas take them, or of paths alone."""

from crackqa.samples.image_files import has_image_suffix
from crackqa.samples.table import Table, text_of
from crackqa.settings.schema import Settings


def read(file: str, settings: Settings) -> Table | None:
    lines = enumerate(map(str.strip, text_of(file, settings.encoding).splitlines()), 1)
    rows = {number: _cells(line) for number, line in lines if line}
    if not any(has_image_suffix(path) for path, _ in rows.values()):
        return None
    return Table(file, ["path", "label"], list(rows.values()), list(rows), has_header=False)


def _cells(line: str) -> list[str]:
    """The path and the label may both hold spaces."""
    words = line.split(" ")
    ends = (end for end in range(1, len(words) + 1) if has_image_suffix(words[end - 1]))
    end = next(ends, max(1, len(words) - 1))
    return [" ".join(words[:end]).strip(), " ".join(words[end:]).strip()]
