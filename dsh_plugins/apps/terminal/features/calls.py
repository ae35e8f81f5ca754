"""Draws what a call has done, by its kind: a diff, a command's last lines, or an error."""

from collections.abc import Sequence

from dsh_core.wording import counted
from dsh_hookspecs.items import CallItem
from dsh_hookspecs.terminal import Text
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.diffs import diff_lines
from dsh_plugins.apps.terminal.text import BAD, DIM, WARN
from dsh_plugins.kit import Context, json

inject = ("terminal",)
_OUTPUT_ROWS = 5
_DIFF_ROWS = 40


def apply(ctx: Context) -> None:
    ctx.terminal.call_view("calls", lambda call, whole: _whole(call) if whole else _short(call))


def _short(call: CallItem) -> Sequence[Text]:
    if call.end is None:
        return [[(DIM, line)] for line in text.last_lines(call.output, _OUTPUT_ROWS)]
    if call.change:
        return _first(diff_lines(call.change.diff.rstrip("\n")), _DIFF_ROWS)
    if "exitCode" in call.meta or "jobId" in call.meta:
        return _last(call.text)
    if call.cut_off:  # the first line of its result is an explanation for the model
        outcome = "Stopped before it finished." if call.started else "Not started."
        return [*_last(call.text.partition("\n")[2]), [(WARN, outcome)]]
    return _first(text.lines(call.text, BAD), _OUTPUT_ROWS) if call.failed else []


def _whole(call: CallItem) -> Sequence[Text]:
    if call.change:
        return diff_lines(call.change.diff.rstrip("\n"))
    given = call.action.code or call.action.command or call.malformed
    if not given and list(call.arguments.values()) not in ([], [call.action.subject]):
        given = json.dumps(call.arguments).decode()
    rows = text.lines(given) if given and given != text.one_line(call.action.subject) else []
    output = (call.text or call.output).rstrip()
    return rows + (text.lines(output, BAD if call.error else DIM) if output else [])


def _last(output: str) -> list[text.Line]:
    earlier = output.rstrip().count("\n") + 1 - _OUTPUT_ROWS
    note = [f"… {counted(earlier, 'earlier line')} (Ctrl-O)"] if earlier > 0 else []
    return [[(DIM, line)] for line in note + text.last_lines(output, _OUTPUT_ROWS)]


def _first(rows: list[text.Line], count: int) -> list[text.Line]:
    if len(rows) <= count + 1:
        return rows
    return [*rows[:count], [(DIM, f"… {len(rows) - count} more lines (Ctrl-O)")]]
