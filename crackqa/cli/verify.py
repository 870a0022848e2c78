"""`crackqa verify`."""

from crackqa.options import Request
from crackqa.text import itemised, printable
from crackqa.verdict.verify import objections, read_record


def verify(request: Request) -> int:
    record, model = read_record(request.cwd / request.options["verdict"]), request.options["file"]
    config = request.config()
    required = config or "the default settings (no settings file was found)"
    if found := objections(record, model, request.settings() if config else None):
        words = f"NOT VERIFIED:{itemised(found)}\nRun the gate on this model, with {required}."
    else:
        words = (
            f"VERIFIED: {model} was accepted at {record.time}, on {record.data.images:,} images.\n"
            f"The run judged {record.model.file or record.model.path}, and met {required}."
        )
    print(printable(words))
    return 1 if found else 0
