"""`dsh hooks test`: fires an example event. The hooks really run; the tool does not."""

import json
import textwrap
from collections.abc import Iterator, Sequence

from dsh_hookspecs import Json
from dsh_plugins.bridges.hooks import inspection, tool_shapes
from dsh_plugins.bridges.hooks.bridge import SessionHooks
from dsh_plugins.bridges.hooks.config import event_named
from dsh_plugins.bridges.hooks.dialects import CLAUDE, EVENTS
from dsh_plugins.bridges.hooks.payloads import HookEvent
from dsh_plugins.bridges.hooks.runner import Runner, select
from dsh_plugins.bridges.hooks.sources import Source
from dsh_plugins.bridges.hooks.verdicts import Verdict, merge
from dsh_plugins.kit import Agent, ConfigError, Context, ToolCall, ToolResult

_CHILD = {"agent_id": "example", "agent_type": tool_shapes.GENERAL_AGENT}
_STOP = {"stop_hook_active": False, "last_assistant_message": "Done."}
_FIELDS: dict[str, Json] = {
    "SessionStart": {"source": "startup"},
    "UserPromptSubmit": {"prompt": "Fix the failing test."},
    "UserPromptExpansion": {"command_name": "review", "command_args": "", "prompt": "/review"},
    "InstructionsLoaded": {"file_path": "AGENTS.md", "load_reason": "session_start"},
    "PostModelRequest": {"status": "completed", "error": None, "token_usage": None},
    "PermissionRequest": {"permission_suggestions": []},
    "PermissionDenied": {"reason": "denied: a rule forbids it."},
    "PostToolUse": {"duration_ms": 1},
    "PostToolUseFailure": {"error": "Exit code 1", "is_interrupt": False, "duration_ms": 1},
    "PostToolBatch": {"tool_calls": []},
    "Notification": {"notification_type": "permission_prompt", "message": "A test", "title": "dsh"},
    "CwdChanged": {"old_cwd": "/", "new_cwd": "/"},
    "PostModelSwitch": {"from_model": "one", "to_model": "another"},
    "SubagentStart": _CHILD,
    "SubagentStop": {**_CHILD, **_STOP, "agent_transcript_path": ""},
    "PreCompact": {"trigger": "manual", "custom_instructions": None},
    "PostCompact": {"trigger": "manual", "compact_summary": "A summary."},
    "Stop": _STOP,
    "StopFailure": {"error": "rate_limit"},
    "SessionEnd": {"reason": "other"},
}
_ARGUMENTS: dict[str, Json] = {
    "bash": {"command": "echo hello"},
    "read": {"file_path": "example.txt"},
    "write": {"file_path": "example.txt", "content": "new\n"},
    "edit": {"file_path": "example.txt", "old_string": "old", "new_string": "new"},
    "glob": {"pattern": "*.txt"},
    "grep": {"pattern": "example"},
    "web_fetch": {"url": "https://example.com/"},
    "web_search": {"queries": ["example"]},
    "subagent": {"description": "An example", "prompt": "Look around."},
}
_TOOLS = {shape.name.lower(): tool for tool, shape in reversed(tool_shapes.SHAPES.items())}
_TOOLS |= {"apply_patch": "edit", "task": "subagent", "spawn_agent": "subagent"}


async def run_example(
    ctx: Context, agent: Agent, sources: Sequence[Source], words: Sequence[str], input: str | None
) -> list[str]:
    fired, runner = _example_event(agent, words, _object(input)), Runner(ctx)
    lines = [problem for s in sources if s.state == "trusted" for problem in s.problems]
    for source in sources:
        if source.state != "trusted" and select(source.hooks, fired):
            lines.append(f"Not run: {inspection.heading(source)}")
    if not (hooks := select(SessionHooks(sources).hooks.get(fired.event, ()), fired)):
        return [*lines, "No hook ran."]
    verdicts: list[Verdict] = []
    for hook in hooks:
        payload, output, verdict = await runner.run(hook, fired)
        verdicts += [] if hook.in_background else [verdict]
        parts = {
            "payload": json.dumps(payload, indent=2, ensure_ascii=False),
            "exit code": "" if output.code is None else str(output.code),
            "stdout": output.stdout,
            "stderr": output.stderr,
            "failure": verdict.failure,
            "decision": "none, since it is async" if hook.in_background else _decision(verdict),
        }
        lines += [f"{hook.origin.path}: {hook.label}", *_fields(parts), ""]
    return [*lines, *_conclusion(merge(verdicts))]


def _example_event(agent: Agent, words: Sequence[str], input: Json) -> HookEvent:
    if not 1 <= len(words) <= 2:
        raise ConfigError("name an event and perhaps its subject: dsh hooks test PreToolUse Bash")
    try:
        event = event_named(words[0])
    except ValueError as error:
        raise ConfigError(str(error)) from error
    if event not in EVENTS:
        raise ConfigError(f"dsh has no equivalent of {event}, so it never fires.")
    fields, subject = _FIELDS.get(event, {}), EVENTS[event].subject
    if subject != "tool_name":
        chosen = {subject: words[1]} if subject and words[1:] else {}
        return HookEvent(event, agent, fields | chosen | input)
    name = words[1] if words[1:] else "Bash"
    tool = _TOOLS.get(name.lower(), name)
    call = ToolCall("example", tool, _ARGUMENTS.get(tool, {}), agent)
    call = tool_shapes.with_input(call, tool_shapes.claude_input(call) | input, CLAUDE)
    result = ToolResult("ok") if event == "PostToolUse" else None
    return HookEvent(event, agent, fields, call, result)


def _object(text: str | None) -> Json:
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ConfigError("""--input takes a JSON object, such as '{"command": "ls"}'.""")
    return value


def _decision(verdict: Verdict) -> str:
    if verdict.halt is not None:
        return f"halt: {verdict.halt}"
    decision = "block" if verdict.blocks else verdict.decision or "none"
    return f"{decision}: {verdict.reason}" if verdict.reason else decision


def _conclusion(verdict: Verdict) -> list[str]:
    parts = {
        "new input": json.dumps(verdict.updated_input.input) if verdict.updated_input else "",
        "new output": "" if verdict.updated_output is None else json.dumps(verdict.updated_output),
        "for the model": "\n".join(context.text for context in verdict.contexts),
        "for the user": "\n".join(verdict.messages),
    }
    return [f"Decision: {_decision(verdict)}", *_fields(parts)]


def _fields(parts: dict[str, str]) -> Iterator[str]:
    for name, text in parts.items():
        if text := text.strip():
            yield f"  {name}: {textwrap.indent(text, '  ').lstrip()}"
