"""Sentences are made in English, and keep their parts so that a report can translate them."""

import gettext
from functools import cache
from pathlib import Path
from typing import Any, Self

_LOCALE = Path(__file__).with_name("locale")


class Text(str):
    """A gettext message with its values filled in. With `plural`, one of them is `count`."""

    parts: tuple[str, dict[str, Any], str | None]

    def __new__(cls, message: str, values: dict[str, Any], plural: str | None = None) -> Self:
        form = plural if plural and values["count"] != 1 else message
        text = super().__new__(cls, form.format(**values))
        text.parts = message, values, plural
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return Text, self.parts


def _(message: str, /, **values: Any) -> Text:
    return Text(message, values)


def joined(separator: str, *parts: str | None) -> Text:
    """Those of the parts that are not empty. The separator is translated too."""
    values = {f"p{number}": part for number, part in enumerate(filter(None, parts))}
    form = "{separator}".join(f"{{{name}}}" for name in values)
    return Text(form, {**values, "separator": Text(separator, {})})


@cache
def catalogue(language: str) -> gettext.NullTranslations:
    return gettext.translation("crackqa", _LOCALE, [language], fallback=True)


def translated(text: Any, language: str) -> Any:
    """Anything but a `Text`, such as the user's own words, comes back as it is."""
    if not isinstance(text, Text) or not text:
        return text
    (message, values, plural), known = text.parts, catalogue(language)
    form = known.ngettext(message, plural, values["count"]) if plural else known.gettext(message)
    return form.format(**{name: translated(value, language) for name, value in values.items()})
