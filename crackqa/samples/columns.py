"""Which columns of a label file hold the paths and the labels."""

from dataclasses import replace

from crackqa.errors import CrackQAError
from crackqa.samples.image_files import has_image_suffix
from crackqa.samples.table import Table, plain_label
from crackqa.settings.advice import advise
from crackqa.settings.schema import Settings
from crackqa.text import listing

_PATHS = {
    *("path", "filepath", "file_path", "image_path", "img_path", "file", "filename", "file_name"),
    *("image", "img", "image_name", "img_name", "image_id", "id", "file name", "image name"),
    *("文件名", "文件", "图片", "图像", "图片名", "图片名称", "路径", "图片路径"),
}
_LABELS = {
    *("labels", "class", "classes", "class_name", "class_id", "choice", "category", "target"),
    *("标签", "类别", "分类"),
}


def path_headers(settings: Settings) -> set[str]:
    return {settings.columns.path.casefold()} if settings.columns.path else _PATHS


def with_paths(table: Table, settings: Settings) -> Table:
    """With the column of the paths called "path"."""
    given = settings.columns.path or ("path" if table.has("path") else None)
    columns = [name for name in table.header if name]
    if given is None:
        pictures = [name for name in columns if any(map(has_image_suffix, _some(table, name)))]
        usual = [name for name in pictures or columns if name.casefold() in _PATHS]
        given = _only("path", usual or pictures, table, settings)
    return table.renamed(given, "path")


def with_labels(table: Table, settings: Settings) -> Table:
    """With a column called "label", which one-hot columns become."""
    given = settings.columns.label or ("label" if table.has("label") else None)
    others = [name for name in table.header if name and name.casefold() != "path"]
    if not table.has_header:  # a separator may end each line
        others = [name for name in others if any(_some(table, name))] or others
    usual = [name for name in others if name.casefold() in _LABELS]
    if given is None and not usual and table.has_header and len(others) > 1:
        cells = [[plain_label(cell) for cell in table.column(n, may_be_blank=True)] for n in others]
        if all({*column} <= {"0", "1"} for column in cells):
            return _from_one_hot(table, others, cells)
    return table.renamed(given or _only("label", usual or others, table, settings), "label")


def _some(table: Table, name: str) -> list[str]:
    place = table.header.index(name)
    return [row[place] for row in table.rows[:20]]


def _only(key: str, names: list[str], table: Table, settings: Settings) -> str:
    if len(names) == 1:
        return names[0]
    advice = advise(settings.config, {"columns": {key: names[0] if names else "..."}})
    numbered = "" if table.has_header else ", by number, as it has no header"
    raise CrackQAError(
        f"{table.file} does not show which column holds the {key}. Choose from "
        f"{listing(names or table.header, 20)}{numbered}, and {advice.where}:\n\n{advice.toml}"
    )


def _from_one_hot(table: Table, names: list[str], columns: list[list[str]]) -> Table:
    marked = [
        [n for n, c in zip(names, row, strict=True) if c == "1"]
        for row in zip(*columns, strict=True)
    ]
    if unclear := [line for line, row in zip(table.lines, marked, strict=True) if len(row) != 1]:
        raise CrackQAError(
            f"{table.file} must mark one class for each image, but marks none or several on line "
            f"{listing(unclear)}. Give each one label, or delete the row."
        )
    rows = [[path, *label] for path, label in zip(table.column("path"), marked, strict=True)]
    return replace(table, header=["path", "label"], rows=rows)
