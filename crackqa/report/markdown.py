"""summary.md, sized for a pull-request comment."""

import html
import re

from crackqa.checking import wording
from crackqa.i18n import _, joined, translated
from crackqa.record import Record
from crackqa.report import priorities, words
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

    verdict = local(wording.VERDICTS[record.verdict])
    parts = [
        f"## crackqa: {verdict.lower()}",
        f"**{verdict}**: {local(_('{clause}.', clause=words.reason(record)))}",
    ]
    if record.demo:
        parts.append(local(words.DEMO))
    if record.error is not None:
        parts.append(_block(translated(words.shortened(record.error, 30), record.language)))
    if record.missing:
        parts.append(local(words.missing(record)))
    if first := priorities.first_lines(record):
        parts.append(f"**{local(priorities.heading(record))}**")
        parts.append("\n".join(f"{n}. {local(one.line)}" for n, one in enumerate(first, 1)))
        parts += [_block(one.toml) for one in first if one.toml]
    failed = priorities.failed_gates(record)[:_MOST_ROWS]
    failures = (_("Failed: {gate}", gate=gate.message) for gate in failed)
    parts.append("\n".join(f"- {text(translated(one, record.language)[:500])}" for one in failures))
    for finding in words.findings(record)[:10]:
        parts.append(local(_("Finding: {message}", message=finding.message)))
        parts.append(_block(finding.toml) if finding.toml else "")
    if record.metrics:
        shown = words.most_telling(record.gates, _MOST_ROWS)
        rows = [words.headings(record), ("---",) * 5, *map(wording.row, shown)]
        parts.append("\n".join(f"| {' | '.join(map(local, row))} |" for row in rows))
        if more := len(record.gates) - len(shown):
            parts.append(local(_("The other {n:,} gates are in report.html.", n=more)))
    facts = (joined(": ", label, line) for label, line in _facts(record).items() if line)
    parts.append("\n".join(f"- {local(fact)}" for fact in (*words.summaries(record), *facts)))
    return "\n\n".join(filter(None, parts)) + "\n"


def _facts(record: Record) -> dict[str, str | None]:
    model, data = record.model, record.data
    digest = f" (sha256 {model.sha256[:12]})" if model.sha256 else ""
    images = _("{path} ({figures})", path=data.path, figures=counted(data.images, "image"))
    return {
        _("Model"): model.path and f"{words.judged_model(record)}{digest}",
        _("Data"): images if data.images else data.path,
        _("Settings"): words.settings_file(record),
        _("Classes"): listing(words.mapping(record), 20),
        **words.inputs(record),
        _("Assumed"): words.assumed(record),
        _("Not checked"): words.not_checked(record) if record.metrics else None,
    }
