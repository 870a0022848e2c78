"""The tree of keys that a set of tables allows, with the marks on each.

A mark is put on a field as in `Annotated[int, Verify.AT_LEAST]`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, ClassVar, get_args, get_origin

from msgspec import Struct, structs

ANY_NAME = "NAME"


class Table(Struct, frozen=True):
    """Some keys of crackqa.toml. Several tables may share a header, each with its own keys."""

    short_form: ClassVar[str | None] = None
    """The key that a bare value in place of the whole table stands for."""


class Form(Enum):
    """How a value is read."""

    PATH = auto()
    FUNCTION = auto()
    ARCHITECTURE = auto()  # a library's name for it, or a function
    NAME = auto()  # of a class, which may be written as a number
    INTERNAL = auto()  # no key at all


class Verify(Enum):
    """How `verify` holds a run to a setting. One without this mark must be the same."""

    SAME = auto()
    SAME_IF_SET = auto()
    AT_LEAST = auto()  # below its default, it is also named as an easing
    ALL_OF = auto()
    IN_GATES = auto()  # it is a threshold, and the gates are compared
    BY_OWNER = auto()
    IRRELEVANT = auto()


@dataclass
class Key:
    """A setting, or a table of them."""

    marks: list[object] = field(default_factory=list)
    inner: dict[str, Key] = field(default_factory=dict)
    short_form: str | None = None
    is_list: bool = False

    @classmethod
    def of(cls, tables: Iterable[type[Table]]) -> Key:
        return _root(tuple(tables))

    def walk(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Key]]:
        yield path, self
        for name, key in self.inner.items():
            yield from key.walk((*path, name))

    def rules(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Verify]]:
        if not self.inner or ANY_NAME in self.inner or self.is_list:
            yield path, next((one for one in self.marks if isinstance(one, Verify)), Verify.SAME)
        else:
            for name, key in self.inner.items():
                yield from key.rules((*path, name))

    def _add(self, kind: Any, rules: list[object]) -> None:
        """The rule of a table goes to its own keys, not to others under the same header."""
        origin, arguments = get_origin(kind), get_args(kind)
        self.marks += rules
        if origin is Annotated:
            self.marks = [*arguments[1:], *self.marks]
            self._add(arguments[0], [one for one in arguments if isinstance(one, Verify)] or rules)
        elif origin is dict and (values := Key.of([arguments[1]])).inner:
            self.inner[ANY_NAME] = values
        elif isinstance(kind, type) and issubclass(kind, Table):
            self.short_form = kind.short_form or self.short_form
            for one in structs.fields(kind):
                if Form.INTERNAL not in get_args(one.type):
                    self.inner.setdefault(one.encode_name, Key())._add(one.type, rules)
        elif origin is not dict:
            self.is_list |= origin in (list, tuple)
            for one in arguments:
                self._add(one, rules)


@cache
def _root(tables: tuple[type[Table], ...]) -> Key:
    root = Key()
    for table in tables:
        root._add(table, [])
    return root


def value_at(settings: dict[str, Any], path: Iterable[str]) -> Any:
    value: Any = settings
    for name in path:
        value = value.get(name) if value else None
    return value
