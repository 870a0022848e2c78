"""junit.xml, written from the record so that an incomplete run or an error shows red too."""

from xml.etree import ElementTree

from crackqa.record import Record
from crackqa.report import words
from crackqa.text import printable


def junit(record: Record) -> bytes:
    cases: list[tuple[str, str | None, str]] = [
        (gate.id, {True: None, False: "failure", None: "skipped"}[gate.passed], gate.message)
        for gate in record.gates
    ]
    if record.error is not None:
        cases.append(("verdict", "error", words.shortened(record.error, 200)))
    elif record.verdict == "incomplete":
        cases.append(("verdict", "failure", words.missing(record)))
    by_id = {gate.id: gate for gate in record.gates}
    outcomes = [outcome for _, outcome, _ in cases]
    root = ElementTree.Element("testsuites")
    totals = {"tests": len(cases), "failures": outcomes.count("failure")}
    totals |= {"errors": outcomes.count("error"), "skipped": outcomes.count("skipped")}
    head = {"name": "crackqa demo" if record.demo else "crackqa", "timestamp": record.time}
    suite = ElementTree.SubElement(root, "testsuite", head | {k: str(n) for k, n in totals.items()})
    properties = ElementTree.SubElement(suite, "properties")
    settings = printable(words.settings_file(record))
    ElementTree.SubElement(properties, "property", name="settings", value=settings)
    for name, outcome, message in cases:
        case = ElementTree.SubElement(suite, "testcase", classname="crackqa", name=printable(name))
        if (gate := by_id.get(name)) and gate.value is not None:
            own = ElementTree.SubElement(case, "properties")
            for key in ("value", "threshold", "unit"):
                ElementTree.SubElement(
                    own, "property", name=key, value=printable(str(getattr(gate, key)))
                )
        if outcome is not None:
            shown = printable(message)
            ElementTree.SubElement(case, outcome, message=shown).text = shown
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
