"""Checks as JUnit XML, which CI systems show as tests."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from xml.etree import ElementTree

from kevalcli.report import rows
from kevalcli.report.detail import at_workload
from kevalcli.report.gate import Check, Grade
from kevalcli.report.sentences import sentences
from kevalcli.report.text import clip, one_line, plain

_DETAIL_LIMIT = 8000


def junit(checks: Iterable[Check]) -> str:
    root = ElementTree.Element("testsuites", name="keval")
    suite = ElementTree.SubElement(root, "testsuite", name="keval")
    seconds = 0.0
    for check in checks:
        suite.extend([_case(part) for part in _by_workload(check)])
        seconds += (check.result and check.result.eval_s) or 0
    totals = {
        "tests": len(suite),
        "failures": len(suite.findall("testcase/failure")),
        "errors": len(suite.findall("testcase/error")),
        "skipped": len(suite.findall("testcase/skipped")),
    }
    suite.attrib |= {name: str(number) for name, number in totals.items()} | {"time": f"{seconds:.3f}"}
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _by_workload(check: Check) -> Iterator[Check]:
    """A test for each workload, and one for the row where it has none or is at fault as a whole."""
    row = check.result
    results = {"": row}
    if row and not rows.needs_no_list(row):
        results |= {w.workload: at_workload(row, w.workload) for w in row.workloads}
    for name in dict.fromkeys((*results, *(objection.workload for objection in check.objections))):
        objections = tuple(one._replace(workload="") for one in check.objections if one.workload == name)
        if name or objections or len(results) == 1:
            result = results.get(name, row)
            if name and result and row and row.eval_s:
                result = replace(result, eval_s=row.eval_s / max(len(row.workloads), 1), stages_s={})
            yield Check(rows.at(check.name, name), objections, result)


def _case(check: Check) -> ElementTree.Element:
    result = check.result
    case = ElementTree.Element(
        "testcase",
        classname=one_line(rows.problem_name(result.problem, result.level)) if result else "keval",
        name=one_line(check.name),
        time=f"{(result.eval_s if result else None) or 0:.3f}",
    )
    if check.grade.fails:
        # JUnit's "error" is a test that could not be carried out, which is what the machine's faults are.
        tag = "error" if result is None or result.status.machine_fault else "failure"
        kind = str(result.status) if result and not result.correct else "gate"
        kind = "inconclusive" if check.grade is Grade.INCONCLUSIVE else kind
        element = ElementTree.SubElement(case, tag, type=kind, message=one_line(check.message))
        element.text = plain(clip(result.detail, _DETAIL_LIMIT)) if result else ""
    elif check.grade is Grade.ALLOWED:
        ElementTree.SubElement(case, "skipped", message=one_line(f"{check.grade}: {check.message}"))
    if result:
        lines = [*(f"{label}: {text}" for label, text in sentences(result)), *result.findings]
        lines += [f"{code}: {text}" for code, text in result.each_notice()]
        # Jenkins and GitLab attach the file that a "[[ATTACHMENT|path]]" in this element names.
        output = "\n".join(map(one_line, lines)).replace("[[ATTACHMENT", "[ [ATTACHMENT")
        ElementTree.SubElement(case, "system-out").text = output
    return case
