"""Which folder or label is which output of the model, and what it is called."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from crackqa.errors import CrackQAError
from crackqa.settings.schema import Settings
from crackqa.text import listing, suggestion, toml_value

DEFAULT_NAMES = {
    "en": ("longitudinal", "transverse", "block", "alligator", "no_crack"),
    "zh": ("纵向裂纹", "横向裂纹", "块状裂纹", "龟裂裂纹", "无裂纹"),
}
_BARE = ("0", "1", "2", "3", "4")
_NUMBERED = re.compile(r"([0-9]+)(?:[_\- ]+(.+))?")
_MOST_CLASSES = 1000


class Classes(Struct, frozen=True):
    """The classes that are judged: the model's outputs, in order, unless `of_output` is given."""

    names: tuple[str, ...]
    folders: tuple[str, ...]
    """Each class's folder or manifest label; empty if it has none."""
    untested: tuple[int, ...] = ()
    output_names: tuple[str, ...] = ()
    of_output: tuple[int, ...] = ()
    """Each output's class, where outputs are merged or are in another order."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def outputs(self) -> int:
        return len(self.of_output or self.names)

    @property
    def tested(self) -> tuple[int, ...]:
        return tuple(index for index in range(len(self)) if index not in self.untested)

    def find(self, word: str) -> int | None:
        """The class with this name, this folder, or this default name in another language."""
        for words in (self.names, self.folders):
            if word and word in words:
                return words.index(word)
        for same in zip(*DEFAULT_NAMES.values(), strict=True):
            if word in same and (ours := [name for name in same if name in self.names]):
                return self.names.index(ours[0])
        return self.of_output[self.output_names.index(word)] if word in self.output_names else None

    def index(self, word: str, setting: str) -> int:
        found = self.find(word)
        if found is None:
            raise CrackQAError(
                f'{setting} names "{word}", which is not a class.{suggestion(word, self.names)} '
                f"The classes are: {listing(self.names, 20)}."
            )
        return found


def number_of(folder: str) -> int | None:
    found = _NUMBERED.fullmatch(folder)
    return int(found[1]) if found else None


def names_by_line(text: str) -> tuple[str, ...]:
    """Of a classes.txt or labels.txt, in which each line may begin with its number."""
    lines = [line.strip() for line in text.strip().splitlines()]
    numbered = [line.split(maxsplit=1) for line in lines]
    if all(len(words) == 2 and words[0] == str(n) for n, words in enumerate(numbered)):
        return tuple(name for _, name in numbered)
    return tuple(lines)


def resolve_classes(found: Iterable[str], settings: Settings, where: str) -> Classes:
    """Order and name the folders (or labels) that were `found` at `where`."""
    folders, listed = sorted(found), settings.classes
    if listed is not None and set(folders) <= set(listed):
        classes = Classes(listed, tuple(name if name in folders else "" for name in listed))
    elif all(number_of(folder) is not None for folder in folders):
        classes = _numbered(folders, settings, where)
    elif listed is None:
        names = tuple(sorted({*folders, *settings.untested}))
        classes = Classes(names, tuple(name if name in folders else "" for name in names))
    else:
        strangers = [folder for folder in folders if folder not in listed]
        raise CrackQAError(
            f"{where} has {listing(map(toml_value, strangers))}, which `classes` does not list."
            f"{suggestion(strangers[0], listed)} The classes are {listing(listed, 20)}. List every "
            "class in the order of the model's outputs, or say under [labels] which class each "
            "other word means, or that it is left out:\n\n[labels]\n"
            + "\n".join(f'{toml_value(word)} = "..."  # or []' for word in strangers[:8])
        )
    if twice := [name for name, uses in Counter(classes.names).items() if uses > 1]:
        raise CrackQAError(f'Two classes are called "{twice[0]}". Name each once in `classes`.')
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise CrackQAError(
            f"{where} must hold from 2 to {_MOST_CLASSES} classes, but holds {len(classes)} "
            f"({listing(classes.names)}). Name the folder that has one subfolder for each class."
        )
    untested = sorted({classes.index(name, "`untested`") for name in settings.untested})
    return Classes(classes.names, classes.folders, tuple(untested))


def _numbered(folders: Sequence[str], settings: Settings, where: str) -> Classes:
    by_index: dict[int, str] = {}
    for folder in folders:
        other = by_index.setdefault(number_of(folder) or 0, folder)
        if other != folder:
            raise CrackQAError(
                f'In {where}, "{other}" and "{folder}" both name output {number_of(folder)}. Merge '
                "them, or list the folders in `classes`, in the order of the model's outputs."
            )
    indices = {*by_index, *(n for n in map(_untested_index, settings.untested) if n is not None)}
    count = len(settings.classes) if settings.classes is not None else max(indices) + 1
    gaps = count - len(indices)
    if max(by_index) >= count or (settings.classes is None and gaps and 0 not in indices):
        raise CrackQAError(
            f"In {where}, a numbered folder is that output of the model, counted from 0, but "
            f"these are {listing(by_index[index] for index in sorted(by_index))}"
            + (f", and `classes` has {count} names" if settings.classes is not None else "")
            + ". If they are the outputs in order, set classes = "
            f"{toml_value([by_index[index] for index in sorted(by_index)])}; otherwise give "
            "each class its images, or list it in `untested`."
        )
    ordered = tuple(by_index.get(index, "") for index in range(min(count, _MOST_CLASSES + 1)))
    if settings.classes is not None:
        return Classes(settings.classes, ordered)
    bare = tuple(folder or str(index) for index, folder in enumerate(ordered))
    if bare == _BARE:
        return Classes(DEFAULT_NAMES[settings.language], bare)
    short = tuple(found[2] or found[0] for found in map(_NUMBERED.fullmatch, bare) if found)
    return Classes(short if len(set(short)) == len(short) else bare, bare)


def _untested_index(word: str) -> int | None:
    for names in DEFAULT_NAMES.values():
        if word in names:
            return names.index(word)
    return number_of(word)


def no_crack_class(classes: Classes, settings: Settings) -> int | None:
    if settings.no_crack is not None:
        return classes.index(settings.no_crack, "`no_crack`")
    return classes.find("no_crack")


def require_no_crack(classes: Classes, settings: Settings, purpose: str) -> int:
    no_crack = no_crack_class(classes, settings)
    if no_crack is None:
        raise CrackQAError(
            f"{purpose} needs to know the class of sound pavement, among "
            f'{listing(classes.names, 20)}. Name it, as in no_crack = "{classes.names[-1]}".'
        )
    return no_crack


def require_both_sides(classes: Classes, settings: Settings, purpose: str) -> int:
    """The class of sound pavement, where the set has images both of it and of cracks."""
    no_crack = no_crack_class(classes, settings)
    if no_crack is None or no_crack not in classes.tested or len(classes.tested) < 2:
        raise CrackQAError(
            f"{purpose} needs images of cracks and of sound pavement. Name the "
            'class of sound pavement, as in no_crack = "intact".'
        )
    return no_crack
