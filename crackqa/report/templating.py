"""The Jinja environment that every page shares. It translates whatever it prints."""

import itertools
import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import jinja2
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from crackqa import text
from crackqa.checking import wording
from crackqa.i18n import _, joined, translated
from crackqa.report import priorities, words
from crackqa.report.cards import data_uri
from crackqa.report.fonts import font_face

_TEMPLATES = Path(__file__).parent / "templates"
_DOCUMENT = """<!DOCTYPE html>
<html lang="{}"><head><meta charset="utf-8"><title>{}</title></head><body>{}</body></html>
"""


class _Compiled(jinja2.FileSystemBytecodeCache):
    """Compiling the templates takes a seventh of a cached run. Jinja keeps this folder private."""

    @classmethod
    def if_possible(cls) -> Self | None:
        with suppress(OSError, RuntimeError):
            return cls()
        return None

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def environment(language: str, **shared: Any) -> jinja2.Environment:
    local = partial(translated, language=language)
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=local,
        bytecode_cache=_Compiled.if_possible(),
    )
    for one in (text.percent, text.plain_percent, text.points, text.counted, text.listing):
        made.filters[one.__name__] = one
    made.filters |= {
        "number": "{:,}".format,
        "plain": local,
        "sentence_case": lambda words: local(words)[:1].upper() + local(words)[1:],
        "with_code": lambda words: _with_code(local(words)),
        "png": lambda content: data_uri(content, "png"),
        "json": lambda value: json.dumps(value, ensure_ascii=False),
    }
    made.globals.update(shared, words=words, wording=wording, priorities=priorities, joined=joined)
    made.globals.update(_=_, language=language, next_id=itertools.count().__next__)
    made.globals["parts"] = made.get_template("parts.html").module
    return made


def _with_code(words: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(words))))


def styled(body: str, *sheets: str) -> str:
    return f"<style>{font_face(body)}{''.join(map(static, sheets))}</style>{text.printable(body)}"


def static(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")


def document(title: str, body: str, language: str) -> str:
    return _DOCUMENT.format(language, escape(title), body)
