"""A review's report as text, JSON, SARIF or GitHub annotations."""

import textwrap
from collections.abc import Iterator
from urllib.parse import quote

from dsh_core.wording import counted, printable
from dsh_hookspecs import Json
from dsh_plugins.kit import json
from dsh_plugins.review.findings import Finding, Report

_SARIF_LEVELS = {"low": "note", "medium": "warning", "high": "error"}
_GITHUB_LEVELS = {"low": "notice", "medium": "warning", "high": "error"}


def as_text(report: Report) -> str:
    """Format a report for a person. A reason is indented, to keep it apart from the headings."""
    blocks = []
    for finding in report.findings:
        place = ":".join(str(part) for part in (finding.file, finding.line) if part)
        reason = textwrap.indent(printable(finding.reason), "  | ", lambda line: True)
        blocks.append(f"{finding.severity}: {_one_line(place) or 'no file of the diff'}\n{reason}")
    blocks.append("\n".join([_totals(report), *map(_one_line, _gaps(report))]))
    return "\n\n".join(blocks)


def as_json(report: Report, spending: Json) -> str:
    """Format a report as one JSON object, together with what the review has cost."""
    failure = report.failure
    fields = {
        "findings": [finding._asdict() for finding in report.findings],
        "reviewed": list(report.reviewed),
        "notReviewed": [{"file": path, "reason": why} for path, why in report.not_reviewed.items()],
        "error": failure and {"code": failure.code, "message": failure.message},
    }
    return json.dumps(fields | spending).decode()


def as_sarif(report: Report) -> str:
    """Format a report as SARIF 2.1.0."""
    rule = {"id": "review", "shortDescription": {"text": "A finding of a model's code review"}}
    gaps = [{"level": "warning", "message": {"text": _sarif_text(gap)}} for gap in _gaps(report)]
    invocation = {"executionSuccessful": not report.failure, "toolExecutionNotifications": gaps}
    run = {
        "tool": {"driver": {"name": "dsh review", "rules": [rule]}},
        "invocations": [invocation],
        "results": [_sarif_result(finding, report) for finding in report.findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}).decode()


def _sarif_result(finding: Finding, report: Report) -> Json:
    # GitHub refuses a whole file in which one result has no location.
    path = finding.file or [*report.reviewed, *report.not_reviewed][0]
    place: Json = {"artifactLocation": {"uri": quote(path, errors="surrogateescape")}}
    if finding.line:
        place["region"] = {"startLine": finding.line}
    return {
        "ruleId": "review",
        "level": _SARIF_LEVELS[finding.severity],
        "message": {"text": _sarif_text(finding.reason)},
        "locations": [{"physicalLocation": place}],
    }


def _sarif_text(text: str) -> str:
    """Escape square brackets, with which a SARIF message makes links."""
    return text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")


def as_github(report: Report) -> str:
    """Format a report as the workflow commands from which GitHub Actions makes annotations."""
    lines = []
    for finding in report.findings:
        title = f"{finding.severity} finding"
        fields = {"file": finding.file, "line": finding.line, "title": title}
        properties = ",".join(f"{k}={_property(str(v))}" for k, v in fields.items() if v)
        lines.append(f"::{_GITHUB_LEVELS[finding.severity]} {properties}::{_data(finding.reason)}")
    if gaps := "\n".join(_gaps(report)):
        lines.append(f"::warning title=Not reviewed::{_data(gaps)}")
    return "\n".join([*lines, _totals(report)])


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def _totals(report: Report) -> str:
    if not (report.reviewed or report.not_reviewed):
        return "There are no changes to review."
    findings, files = len(report.findings), len(report.reviewed)
    totals = counted(findings, "finding") if findings else "No findings"
    totals += f" in {counted(files, 'reviewed file')}."
    return f"The review is incomplete. {totals}" if report.failure else totals


def _gaps(report: Report) -> Iterator[str]:
    return (f"Not reviewed: {path} ({why})." for path, why in report.not_reviewed.items())


def _one_line(text: str) -> str:
    return printable(json.well_formed(text)).replace("\n", " ")
