"""Keeps the model's to-do list in view until all of it is done."""

from collections.abc import Sequence

from dsh_hookspecs.events import Todo, TodosWritten
from dsh_hookspecs.items import Notice, Update
from dsh_hookspecs.terminal import Text
from dsh_plugins.kit import Agent, Context

inject = ("terminal",)
_MARKS = {"completed": ("dim", "✓"), "in_progress": ("accent", "▸"), "pending": ("", "○")}
_MAX_ROWS = 6


def apply(ctx: Context) -> None:
    def panel(agent: Agent) -> list[Text]:
        written = ctx.terminal.conversation.transcript.last(TodosWritten)
        todos = written.todos if written else ()
        still_open = [n for n, todo in enumerate(todos) if todo["status"] != "completed"]
        if not still_open:
            return []
        first = max(0, min(still_open[0] - 1, len(todos) - _MAX_ROWS))
        return [_heading(todos), *map(_row, todos[first : first + _MAX_ROWS])]

    def print_finished(agent: Agent, update: Update) -> None:
        match update.item:
            case Notice(payload=TodosWritten(todos=todos)) if todos and not agent.options.parent:
                if all(todo["status"] == "completed" for todo in todos):
                    ctx.terminal.show([_heading(todos), *map(_row, todos)])

    ctx.terminal.panel("todos", panel, order=50)
    ctx.terminal.watch("todos", print_finished)


def _heading(todos: Sequence[Todo]) -> Text:
    done = sum(todo["status"] == "completed" for todo in todos)
    return [("bold", "To do"), ("dim", f" · {done} of {len(todos)} done")]


def _row(todo: Todo) -> Text:
    style, mark = _MARKS[todo["status"]]
    return [(style, f"  {mark} {' '.join(todo['content'].split())}")]
