"""summary.md, sized for a pull-request comment."""

import html
import re

from crackqa.checking import wording
from crackqa.i18n import translated
from crackqa.record import Record
from crackqa.report import words
from crackqa.text import counted, listing, printable

_MOST_ROWS = 40
_MARKUP = re.compile(r"[\\`*|~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]")
_LINK_STARTS = re.compile(r"(?<=@)|(?<=:)(?=//)|(?<=www)(?=\.)|(?<=:)(?=[\w+-]+:)", re.I)


def text(plain: str) -> str:
    """Shows as it is: no markup, HTML, link, emoji or mention."""
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(" ".join(printable(plain).split()), quote=False))
    return _LINK_STARTS.sub("\u2060", escaped)


def _block(plain: str) -> str:
    return f"<pre>{html.escape(printable(plain), quote=False)}</pre>"


def summary(record: Record) -> str:
    def local(words: str) -> str:
        return text(translated(words, record.language)[:2000])

    parts = [
        f"## crackqa: {record.verdict}",
        f"**{record.verdict.upper()}**: {local(words.reason(record))}.",
    ]
    if record.demo:
        parts.append(words.DEMO)
    if record.error is not None:
        parts.append(_block(words.shortened(record.error, 30)))
    if record.missing:
        parts.append(local(words.missing(record)))
    if record.failed:
        failures = (translated(one.message, record.language) for one in record.failed[:_MOST_ROWS])
        parts.append("\n".join(f"- Failed: {text(message[:500])}" for message in failures))
    for finding in words.findings(record)[:10]:
        parts += [
            f"Finding: {local(finding.message)}",
            _block(finding.toml) if finding.toml else "",
        ]
    if record.metrics:
        shown = words.most_telling(record.gates, _MOST_ROWS)
        rows = [words.headings(record), ("---",) * 5, *map(wording.row, shown)]
        parts.append("\n".join(f"| {' | '.join(map(local, row))} |" for row in rows))
        if len(shown) < len(record.gates):
            parts.append(f"The other {len(record.gates) - len(shown):,} gates are in report.html.")
    model, data = record.model, record.data
    digest = f" (sha256 {model.sha256[:12]})" if model.sha256 else ""
    images = f" ({counted(data.images, 'image')})" if data.images else ""
    lines = [
        *words.summaries(record),
        model.path and f"Model: {words.judged_model(record)}{digest}",
        data.path and f"Data: {data.path}{images}",
        f"Settings: {words.settings_file(record)}",
        f"Classes: {listing(words.mapping(record), 20)}" if record.classes else None,
        f"Assumed: {words.assumed(record)}" if model.assumed else None,
        f"Not checked: {words.not_checked(record)}" if record.metrics else None,
    ]
    parts.append("\n".join(f"- {local(fact)}" for fact in lines if fact))
    return "\n\n".join(filter(None, parts)) + "\n"
