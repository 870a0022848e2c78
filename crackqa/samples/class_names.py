"""Class names from the folders, the manifest, the settings and the model must agree."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from crackqa.errors import CrackQAError
from crackqa.samples.classes import DEFAULT_NAMES, Classes
from crackqa.settings.advice import advise
from crackqa.settings.schema import Settings
from crackqa.text import listing, toml_value

_ONLY_A_NUMBER = re.compile(r"(class|label|cls|c)?\d*")
_ENGLISH = dict(zip(DEFAULT_NAMES["zh"], DEFAULT_NAMES["en"], strict=True))


def refuse_other_names_in_data(
    source: str,
    paths: Sequence[str],
    labels: Sequence[int],
    columns: Mapping[str, Sequence[str]],
    classes: Classes,
    settings: Settings,
) -> None:
    """The folders on an image's path, or another column, may name its class too."""
    known = {_key(name): index for index, name in enumerate(classes.names) if _key(name)}
    for place, words in _words_by_place(paths, columns):
        usual = _usual_words(words, labels)
        # The default names are a guess, which any other word for each class contradicts.
        is_guess = settings.classes is None and classes.names in DEFAULT_NAMES.values()
        kinds = {re.sub(r"\d", "", word) if len(word) > 3 else word for word in usual.values()}
        is_guess &= place == "folder" and classes.folders[0] == "0" and len(kinds) > 3
        for label, word in usual.items():
            names_another = known.get(_key(word), label) != label
            is_stranger = is_guess and not _could_mean(word, classes.names[label])
            if word not in settings.labels and (names_another or is_stranger):
                order = [usual.get(index, name) for index, name in enumerate(classes.names)]
                advice = advise(settings.config, {"": {"classes": order}})
                raise CrackQAError(
                    f'In {source}, the images of class {label}, called "{classes.names[label]}", '
                    f'have the {place} "{word}". Correct the labels or, if the model\'s outputs '
                    f"are in this order, {advice.where}:\n\n{advice.toml}"
                )


def in_model_order(words: Collection[str], stated: Sequence[str]) -> tuple[str, ...] | None:
    """The classes, if the model's own names settle them; spelt as the data has them."""
    if not stated or not (any(map(_key, stated)) or set(words) <= set(stated)):
        return None
    if list(stated) == [str(index) for index in range(len(stated))]:
        return None
    if all(word.isdecimal() for word in words) and not set(words) <= set(stated):
        return None if sorted(words) == list("01234") else tuple(stated)
    spelt = {_key(word) or word: word for word in words}
    order = tuple(name if name in words else spelt.get(_key(name), name) for name in stated)
    return order if set(words) <= set(order) and len(set(order)) == len(order) else None


def outputs_named(model: str, names: Sequence[str], classes: Classes) -> Classes:
    """The same classes, for another model whose outputs have these names."""
    own = zip(classes.output_names, classes.of_output, strict=True)
    keys = {_key(name): index for name, index in own}
    keys |= {_key(name): index for index, name in enumerate(classes.names)}
    keys.pop("", None)
    found = [keys.get(_key(n)) if classes.find(n) is None else classes.find(n) for n in names]
    if set(found) != set(range(len(classes))):
        raise CrackQAError(
            f"The classes of {model} ({listing(names, 20)}) are not those of the data "
            f"({listing(classes.names, 20)}). List them by the data's names, in the order of that "
            "model's outputs, as `classes` under [baseline]."
        )
    return replace(classes, output_names=tuple(names), of_output=tuple(found))


def refuse_other_names_in_model(
    model: str, names: Sequence[str], classes: Classes, settings: Settings
) -> None:
    """`names` are those that the model's file gives its outputs."""
    if classes.of_output:
        classes = Classes(classes.output_names, classes.output_names)
    if len(names) != len(classes):  # the count is checked on the scores
        return
    ours = [
        {_key(name), _key(folder)} - {""}
        for name, folder in zip(classes.names, classes.folders, strict=True)
    ]
    differing = [
        index
        for index, name in enumerate(names)
        if classes.find(name) not in (None, index)
        or (_key(name) and ours[index] and _key(name) not in ours[index])
    ]
    all_ours = set().union(*ours)
    shares_a_name = any(_key(name) in all_ours or classes.find(name) is not None for name in names)
    # `classes` may translate the model's words, but not move or replace some of them.
    if differing and (shares_a_name or settings.classes is None):
        index, advice = differing[0], advise(settings.config, {"": {"classes": list(names)}})
        raise CrackQAError(
            f"The model {model} calls its output {index} {toml_value(names[index])}, but in the "
            f"data that is {toml_value(classes.names[index])}. The model has {listing(names, 20)}; "
            f"the data has {listing(classes.names, 20)}. If this is the right model, say under "
            "[labels] which of its names each of the data's words means; or number the folders or "
            f"labels by its outputs, and {advice.where}:\n\n{advice.toml}"
        )


def _key(name: str) -> str:
    """Without its number, case and punctuation; empty if that leaves no name."""
    bare = re.sub(r"^\d+[_\- ]+", "", name)
    key = re.sub(r"[\W_]+", "", _ENGLISH.get(bare, bare)).casefold()
    key = re.sub(r"(?<=....)crack(s|ing)?$", "", key)  # but not of "nocrack"
    return "" if _ONLY_A_NUMBER.fullmatch(key) else key


def _could_mean(word: str, name: str) -> bool:
    return not _key(word) or _key(name) in _key(word) or _key(name).startswith(_key(word))


def _words_by_place(
    paths: Sequence[str], columns: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, Sequence[str]]]:
    """Each level of folders from the images up, then each column."""
    folders = list(paths)
    while any(folders := [path.rpartition("/")[0] for path in folders]):
        yield "folder", [folder.rpartition("/")[2] for folder in folders]
    yield from columns.items()


def _usual_words(words: Sequence[str], labels: Sequence[int]) -> dict[int, str]:
    """By label, the word that most of its images have, and no other label's do."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for (label, word), images in Counter(zip(labels, words, strict=True)).items():
        counts[label][word] = images
    usual = {
        label: word
        for label, seen in counts.items()
        for word, images in seen.most_common(1)
        if word and 2 * images > seen.total()
    }
    shared = Counter(usual.values())
    return {label: word for label, word in usual.items() if shared[word] == 1}
