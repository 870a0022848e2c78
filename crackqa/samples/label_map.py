"""[labels]: the data's words as the model's classes, some of them merged and some left out."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from crackqa.errors import CrackQAError
from crackqa.samples.class_names import in_model_order
from crackqa.samples.classes import DEFAULT_NAMES, Classes, number_of, resolve_classes
from crackqa.settings.advice import advise
from crackqa.settings.schema import Settings
from crackqa.text import listing, suggestion


def classes_for(
    words: Collection[str], settings: Settings, where: str, stated: Sequence[str]
) -> tuple[Classes, dict[str, int]]:
    """The classes, and that of each word which is not left out. `stated` are the model's names."""
    table = settings.labels
    merges = {word: own for word, own in table.items() if own and not isinstance(own, str)}
    kept = [word for word in words if table.get(word) != ()]
    renamed = {word: own if isinstance(own := table.get(word), str) else word for word in kept}
    outputs = settings.classes or in_model_order(set(renamed.values()), stated)
    if merges:
        unmerged = _unmerged(set(renamed.values()), merges, settings)
        outputs = _outputs(outputs or tuple(stated) or unmerged, merges, settings)
        judged = {member: word for word, members in merges.items() for member in members}
        each = [judged.get(name, name) for name in outputs]
        renamed = {word: _judged(own, outputs, each) for word, own in renamed.items()}
        names = tuple(dict.fromkeys(each))
        classes = resolve_classes(set(renamed.values()), replace(settings, classes=names), where)
        classes = replace(classes, output_names=outputs, of_output=tuple(map(names.index, each)))
    else:
        if outputs is None and any(word != own for word, own in renamed.items()):
            outputs = _default_with(renamed.values()) or None
        classes = resolve_classes(set(renamed.values()), replace(settings, classes=outputs), where)
    index = {folder: place for place, folder in enumerate(classes.folders)}
    return classes, {word: index[own] for word, own in renamed.items()}


def renamed_order(words: Sequence[str], settings: Settings) -> tuple[str, ...] | None:
    """The model's classes from a list of the data's words, unless one stands for several."""
    own = [settings.labels.get(word, word) for word in words]
    names = tuple(dict.fromkeys(name for name in own if isinstance(name, str)))
    return None if any(name and not isinstance(name, str) for name in own) else names


def _default_with(words: Collection[str]) -> tuple[str, ...]:
    return next((names for names in DEFAULT_NAMES.values() if set(words) <= set(names)), ())


def _unmerged(
    words: set[str], merges: dict[str, tuple[str, ...]], settings: Settings
) -> tuple[str, ...]:
    """The classes that the data would give without a merge, if it has all that are merged."""
    with suppress(CrackQAError):
        names = resolve_classes(words, settings, "").names
        if all(member in names for members in merges.values() for member in members):
            return names
    return ()


def _outputs(
    known: tuple[str, ...], merges: dict[str, tuple[str, ...]], settings: Settings
) -> tuple[str, ...]:
    members = [member for some in merges.values() for member in some]
    if not (outputs := known or _default_with(members)):
        advice = advise(settings.config, {"": {"classes": [*members, "..."]}})
        raise CrackQAError(
            "[labels] merges classes, so it must know which outputs they are. List all the model's "
            f"classes in the order of its outputs, and {advice.where}:\n\n{advice.toml}"
        )
    if strangers := [member for member in members if member not in outputs]:
        raise CrackQAError(
            f'[labels] names "{strangers[0]}", which is no class of the model.'
            f"{suggestion(strangers[0], outputs)} The classes are: {listing(outputs, 20)}."
        )
    absorbed = [word for word in merges if word in outputs and word not in members]
    if twice := absorbed or [member for member in members if members.count(member) > 1]:
        raise CrackQAError(f'[labels] gives "{twice[0]}" two meanings. List it once, in one class.')
    return outputs


def _judged(word: str, outputs: Sequence[str], each: list[str]) -> str:
    """A word may be a merged class, or an output by its name or its number."""
    name = word if word in (*each, *outputs) else word.lstrip("0123456789").lstrip("_- ")
    if name in each:
        return name
    number = outputs.index(name) if name in outputs else number_of(word)
    return each[number] if number is not None and number < len(each) else word
