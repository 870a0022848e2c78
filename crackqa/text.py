"""Numbers and lists as the messages word them."""

import difflib
import json
import re
from collections.abc import Iterable
from fractions import Fraction

from crackqa.i18n import Text, _, joined

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def exact(number: float) -> Fraction:
    """The decimal that the user wrote: 0.9 is 9/10, not the nearest binary fraction."""
    return Fraction(str(number))


def percent(value: float | Fraction, against: float | None = None) -> str:
    """`value` with as many decimals as it takes to show on which side of `against` it lies."""
    share = value if isinstance(value, Fraction) else exact(value)
    digits = 1
    if against is not None:
        line = exact(against)

        def side(number: Fraction) -> int:
            return (number > line) - (number < line)

        while digits < 12 and side(round(share, digits + 2)) != side(share):
            digits += 1
    return f"{float(round(share, digits + 2) * 100):.{digits}f}%"


def plain_percent(setting: float) -> str:
    return f"{float(exact(setting) * 100):.12g}%"


def points(change: float) -> str:
    """A signed difference of two shares, in percentage points."""
    return f"{round(change * 100, 1) + 0.0:+.1f}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return Text(f"{{count:,}} {noun}", {"count": count}, f"{{count:,}} {plural or noun + 's'}")


def listing(items: Iterable[object], most: int = 8) -> str:
    words = [item if isinstance(item, str) else str(item) for item in items]
    shown, rest = joined(", ", *words[:most]), len(words) - most
    return _("{shown} and {rest:,} more", shown=shown, rest=rest) if rest > 0 else shown


def itemised(items: Iterable[str]) -> str:
    return "".join(f"\n  {item}" for item in items)


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return _(' Did you mean "{word}"?', word=nearest[0]) if nearest else ""


def toml_value(value: object) -> str:
    """JSON's strings, numbers and arrays are TOML's too."""
    return json.dumps(value, ensure_ascii=False)


def printable(text: str) -> str:
    """Spell out control characters and undecodable bytes, which file names may hold."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
