"""`crackqa compare`."""

from pathlib import Path

from crackqa.comparison import output
from crackqa.comparison.candidates import Ranking, rank
from crackqa.comparison.releases import history
from crackqa.errors import CrackQAError
from crackqa.models.tensorflow_core import quiet_libraries
from crackqa.options import Request
from crackqa.record import EXIT_CODES
from crackqa.terminal import terminal_name
from crackqa.text import printable


def compare(request: Request) -> int:
    given, settings = request.values("compared"), request.settings()
    verdicts = [
        one for one in given if one.lower().endswith(".json") and Path(one).name != "config.json"
    ]
    if verdicts and verdicts != given:
        raise CrackQAError("Name either models or verdict.json files, not both.")
    for name in ("compare.html", "compare.json"):  # a failure must not leave the last ones
        if (file := request.reports / name) not in (request.cwd / one for one in given):
            file.unlink(missing_ok=True)
    with quiet_libraries():
        result = (
            history([request.cwd / file for file in verdicts])
            if verdicts
            else rank(given, settings, terminal_name())
        )
    print(*map(printable, output.write(result, request.reports, settings.language)), sep="\n")
    has_errors = isinstance(result, Ranking) and any(one.error for one in result.candidates)
    return EXIT_CODES["error"] if has_errors else 0
