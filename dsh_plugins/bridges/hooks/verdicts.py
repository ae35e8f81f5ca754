"""What a hook's exit code and output mean, and what several hooks mean together."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from dsh_hookspecs import Json
from dsh_plugins.bridges.documents import as_object
from dsh_plugins.bridges.hooks.config import Hook
from dsh_plugins.bridges.hooks.dialects import EVENTS, Dialect
from dsh_plugins.kit import json
from dsh_plugins.kit.json_files import is_too_deep

_PRECEDENCE = (None, "allow", "ask", "defer", "deny")
_STOPS = ("Stop", "SubagentStop")


class Output(NamedTuple):
    code: int | None = 0
    stdout: str = ""
    stderr: str = ""
    failure: str = ""
    """Why there is no exit code."""
    rest: "Callable[[], Awaitable[Output]] | None" = None
    """Waits for a command that has sent itself to the background. It must be called."""


class Rewrite(NamedTuple):
    input: Json
    dialect: Dialect


class AddedContext(NamedTuple):
    """A text for the model."""

    text: str
    plugin: str
    """The plugin whose hook gave it, if any, for `dsh session cost`."""


class Verdict(NamedTuple):
    decision: str | None = None
    """`allow`, `ask`, `defer` or `deny`, which stands for every kind of block."""
    reason: str = ""
    halt: str | None = None
    """Why the agent is to stop altogether."""
    contexts: tuple[AddedContext, ...] = ()
    messages: tuple[str, ...] = ()
    """For the user."""
    updated_input: Rewrite | None = None
    updated_output: Any = None
    failure: str = ""

    @property
    def blocks(self) -> bool:
        return self.decision == "deny"


def judge(hook: Hook, output: Output) -> Verdict:
    """Read a hook's output, and reduce its verdict to what the event allows."""
    verdict, dialect, event = _read(hook, output), hook.dialect, hook.event
    if verdict.failure and hook.handler.get("onFailure") == "block":
        verdict = verdict._replace(decision="deny", reason=f"a hook failed: {verdict.failure}")
    if not verdict.blocks:
        return verdict
    reason = (
        verdict.reason or f"the {event} hook `{hook.shown}` blocked this without giving a reason."
    )
    if not (EVENTS[event].blocks or hook.handler.get("asyncRewake")):
        return verdict._replace(decision=None, reason="", messages=(*verdict.messages, reason))
    if event == "PostToolUse" and dialect.block_replaces_result:
        return verdict._replace(decision=None, reason="", updated_output=reason)
    return verdict._replace(reason=reason)


def _read(hook: Hook, output: Output) -> Verdict:
    dialect, event = hook.dialect, hook.event
    if output.failure:
        return Verdict(failure=output.failure)
    text, complaint = output.stdout.removeprefix("\ufeff").strip(), output.stderr.strip()
    answer = _json_object(text) if output.code == 0 or dialect.lenient else None
    verdict = Verdict() if answer is None else _from_json(hook, answer)
    if output.code == 2 and (complaint or dialect.lenient):
        if event in dialect.ignores_block:
            return verdict
        stated = verdict.reason if verdict.blocks else ""
        return verdict._replace(decision="deny", reason=stated or complaint, failure="")
    if answer is not None:
        return verdict
    if output.code:
        return Verdict(failure=f"exit code {output.code}" + (complaint and f": {complaint[-500:]}"))
    if text and event in dialect.plain_context and not text.startswith("{"):
        return Verdict(contexts=(AddedContext(text, hook.origin.plugin),))
    if text.startswith("{") or (text and event in dialect.needs_json) or _has_late_json(text):
        return Verdict(failure=f"its output is not one JSON object: {text[:200]}")
    return verdict


def _has_late_json(text: str) -> bool:
    """Say whether JSON follows other output, such as a shell's greeting, and so is not read."""
    return "\n{" in text and ('"hookSpecificOutput"' in text or '"decision"' in text)


def _json_object(text: str) -> Json | None:
    try:
        value = json.well_formed(json.loads(text)) if text.startswith("{") else None
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not is_too_deep(value) else None


def _from_json(hook: Hook, answer: Json) -> Verdict:
    event, dialect = hook.event, hook.dialect
    specific = as_object(answer.get("hookSpecificOutput"))
    if specific.get("hookEventName", event) != event:
        return Verdict(failure=f"it answered for {specific['hookEventName']}, not for {event}")
    verdict = Verdict(
        halt=_text(answer, "stopReason") if answer.get("continue") is False else None,
        messages=tuple(filter(None, [_text(answer, "systemMessage")])),
    )
    if answer.get("decision") in ("block", "deny") and event not in dialect.ignores_block:
        verdict = verdict._replace(decision="deny", reason=_text(answer, "reason"))
    if context := _text(specific, "additionalContext"):
        if event in _STOPS:  # the model sees it only if the turn goes on
            return verdict._replace(decision="deny", reason=f"{verdict.reason}\n{context}".lstrip())
        verdict = verdict._replace(contexts=(AddedContext(context, hook.origin.plugin),))
    if event == "PreToolUse":
        return _before_tool(verdict, answer, specific, dialect)
    if event == "PermissionRequest":
        return _on_permission(verdict, as_object(specific.get("decision")), dialect)
    if event == "PostToolUse":
        output = specific.get("updatedToolOutput", specific.get("updatedMCPToolOutput"))
        return verdict._replace(updated_output=output)
    return verdict


def _before_tool(verdict: Verdict, answer: Json, specific: Json, dialect: Dialect) -> Verdict:
    approved = answer.get("decision") == "approve" and dialect.allow_approves
    decision = specific.get("permissionDecision") or ("allow" if approved else None)
    if verdict.blocks:
        return verdict
    if decision not in _PRECEDENCE:
        return verdict._replace(failure=f"there is no permissionDecision {decision!r}")
    updated = as_object(specific.get("updatedInput"))
    if updated and (dialect.allow_approves or decision == "allow"):
        verdict = verdict._replace(updated_input=Rewrite(updated, dialect))
    if decision == "allow" and not dialect.allow_approves:
        return verdict
    reason = _text(specific, "permissionDecisionReason") or _text(answer, "reason")
    return verdict._replace(decision=decision, reason=reason)


def _on_permission(verdict: Verdict, choice: Json, dialect: Dialect) -> Verdict:
    if choice.get("behavior") == "deny":
        reason = _text(choice, "message")
        halt = reason if choice.get("interrupt") else verdict.halt
        return verdict._replace(decision="deny", reason=reason, halt=halt)
    if choice.get("behavior") != "allow" or verdict.blocks:
        return verdict
    updated = as_object(choice.get("updatedInput"))
    rewrite = Rewrite(updated, dialect) if updated else None
    return verdict._replace(decision="allow", updated_input=rewrite)


def merge(verdicts: Sequence[Verdict]) -> Verdict:
    """Combine verdicts, given in the order in which they ended. The last rewrite wins."""
    decision = max((v.decision for v in verdicts), key=_PRECEDENCE.index, default=None)
    reasons = [v.reason for v in verdicts if v.decision == decision and v.reason]
    halts = [v.halt or "a hook has stopped the agent." for v in verdicts if v.halt is not None]
    inputs = [v.updated_input for v in verdicts if v.updated_input]
    outputs = [v.updated_output for v in verdicts if v.updated_output is not None]
    return Verdict(
        decision,
        "\n".join(dict.fromkeys(reasons)),
        "\n".join(dict.fromkeys(halts)) or None,
        tuple(dict.fromkeys(text for v in verdicts for text in v.contexts)),
        tuple(dict.fromkeys(text for v in verdicts for text in v.messages)),
        inputs[-1] if inputs else None,
        outputs[-1] if outputs else None,
    )


def _text(parent: Json, key: str) -> str:
    value = parent.get(key) or ""
    return value if isinstance(value, str) else json.dumps(value).decode()
