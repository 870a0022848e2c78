"""`crackqa init`: a settings file and a test file to start from."""

from pathlib import Path

from crackqa.settings.files import find_config

_TEMPLATES = Path(__file__).parent / "templates"


def init(folder: Path) -> int:
    config = find_config(folder)
    tests = folder / "tests" if (folder / "tests").is_dir() else folder
    targets = {
        # A new crackqa.toml would hide the [tool.crackqa] beside it.
        "crackqa.toml": config if config and config.parent == folder else folder / "crackqa.toml",
        "test_release_gate.txt": tests / "test_release_gate.py",
    }
    for template, target in targets.items():
        try:
            with target.open("xb") as stream:
                stream.write((_TEMPLATES / template).read_bytes())
            print(f"Wrote {target.relative_to(folder)}")
        except FileExistsError:
            print(f"Kept {target.relative_to(folder)}, which already exists")
    ignore = folder / ".gitignore"
    lines = ignore.read_bytes().splitlines() if ignore.is_file() else []
    if not any(line.strip(b"/ ") == b"reports" for line in lines):
        with ignore.open("ab") as stream:  # the page embeds the set's images
            stream.write(b"\n" * bool(lines) + b"/reports/\n")
        print("Added /reports/ to .gitignore")
    print("Set `model` and `data` in the settings, then run `pytest` or `crackqa run`.")
    return 0
