"""`crackqa verify`."""

from crackqa.options import Request
from crackqa.text import itemised, printable
from crackqa.verdict.verify import objections, read_record


def verify(request: Request) -> int:
    record, model = read_record(request.cwd / request.options["verdict"]), request.options["file"]
    config = request.config()
    found = objections(record, model, request.settings() if config else None)
    if found:
        print(
            printable(
                f"NOT VERIFIED:{itemised(found)}\nRun the gate on this model, with the "
                "required settings."
            )
        )
        return 1
    print(
        printable(
            f"VERIFIED: {model} was accepted at {record.time}, on {record.data.images:,} images."
        )
    )
    if config:
        print(printable(f"The run met {config}."))
    elif record.eased:
        print(
            printable(
                "No settings were required of it; it was easier than the default: "
                f"{', '.join(record.eased)}."
            )
        )
    return 0
