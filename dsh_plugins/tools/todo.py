"""The `todo_write` tool."""

from collections import Counter

from dsh_hookspecs import events
from dsh_plugins.kit import FunctionTool, ToolCall, ToolError, ToolResult

_STATUSES = ["pending", "in_progress", "completed"]
_TODO = {
    "type": "object",
    "properties": {"content": {"type": "string"}, "status": {"type": "string", "enum": _STATUSES}},
    "required": ["content", "status"],
}


async def _write(call: ToolCall) -> ToolResult:
    todos = [
        events.Todo(content=todo["content"].strip(), status=todo["status"])
        for todo in call.arguments["todos"]
    ]
    contents = {todo["content"] for todo in todos}
    if "" in contents or len(contents) < len(todos):
        raise ToolError("each todo needs a different, non-empty content.", "INVALID_ARGS")
    call.agent.session.log(events.TodosWritten(todos=todos))
    seen = Counter[str](todo["status"] for todo in todos)
    counts = {status: seen[status] for status in _STATUSES}
    return ToolResult(", ".join(f"{count} {status}" for status, count in counts.items()), counts)


todo_write = FunctionTool(
    _write,
    {
        "type": "object",
        "properties": {"todos": {"type": "array", "items": _TODO}},
        "required": ["todos"],
    },
    name="todo_write",
    description="Replace the task list that the user sees. Keep it current in work of many steps.",
    read_only=True,
    kind="think",
)
