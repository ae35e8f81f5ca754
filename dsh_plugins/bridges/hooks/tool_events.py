"""The events around a tool call."""

import contextlib
import shlex
from collections.abc import Sequence

import trio

from dsh_hookspecs import Json, Next
from dsh_hookspecs.approval import Answer, Request
from dsh_hookspecs.tools import Decision
from dsh_plugins.bridges.hooks import payloads, responses, tool_shapes
from dsh_plugins.bridges.hooks.bridge import Bridge
from dsh_plugins.bridges.hooks.dialects import CLAUDE, CODEX
from dsh_plugins.bridges.hooks.payloads import HookEvent
from dsh_plugins.bridges.hooks.transcript import beside_log
from dsh_plugins.bridges.hooks.verdicts import Verdict, merge
from dsh_plugins.kit import Allow, Ask, Deny, ToolCall, ToolError, ToolResult

_MAX_ORIGINAL_BYTES = 4 * 1024 * 1024


class ToolEvents:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._ctx = bridge, bridge.ctx
        self._env_files: dict[bytes, str] = {}
        on = bridge.ctx.on
        on("tools/pre-execute", self._before)
        on("tools/authorize", self._apply_rewrite, tryfirst=True)
        on("approval/request", self._answer, tryfirst=True)
        on("tools/execute", self._execute)
        on("tools/post-execute", self._after)
        on("tools/result", self._note)

    def _notes(self, call: ToolCall) -> Json:
        return self._bridge.state(call.agent).calls.setdefault(call.id, {})

    async def _before(self, call: ToolCall, call_next: Next[Decision]) -> Decision:
        verdict, state = Verdict(), self._bridge.state(call.agent)
        if not state.halt:
            fired = HookEvent("PreToolUse", call.agent, call=call)
            verdict = await self._bridge.fire_for_next_step(fired)
        if state.halt or verdict.blocks:
            self._notes(call)["blocked"] = True
            return Deny(verdict.reason if verdict.blocks else state.halt or "")
        if verdict.updated_input:
            call = tool_shapes.with_input(call, *verdict.updated_input)
        decision = await call_next(call=call)
        if isinstance(decision, Deny):
            return decision
        call = decision.call or call
        if verdict.decision in ("ask", "defer"):
            return Ask(verdict.reason or "a hook asks for your approval", call)
        if verdict.decision == "allow" and isinstance(decision, Allow):
            return Allow(call, approved=True)
        return decision._replace(call=call)

    async def _answer(self, request: Request) -> Answer | None:
        call, rewrite = request.call, None
        is_allowed, fields = True, {"permission_suggestions": list[Json]()}
        for part in _parts(call):
            fired = HookEvent("PermissionRequest", call.agent, fields, part)
            verdict = await self._bridge.fire_for_next_step(fired)
            if verdict.blocks or verdict.halt:
                self._notes(call)["blocked"] = True
                return Answer("rejected", verdict.reason or verdict.halt or "")
            is_allowed &= verdict.decision == "allow"
            if part is call:
                rewrite = verdict.updated_input
            elif verdict.updated_input:  # one part cannot be rewritten, so the user decides
                is_allowed &= tool_shapes.with_input(part, *verdict.updated_input) == part
        if not is_allowed:
            name = tool_shapes.shape_of(call.name, call.arguments).name
            message = f"dsh needs your permission to use {name}"
            self._bridge.notify(call.agent, "permission_prompt", message)
            return None
        self._notes(call)["rewrite"] = rewrite
        return Answer("once")

    async def _apply_rewrite(self, call: ToolCall, call_next: Next[Allow | Deny]) -> Allow | Deny:
        consent = await call_next()
        if isinstance(consent, Allow) and (rewrite := self._notes(call).get("rewrite")):
            return consent._replace(call=tool_shapes.with_input(consent.call or call, *rewrite))
        return consent

    async def _execute(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult:
        notes, started = self._notes(call), trio.current_time()
        after = HookEvent("PostToolUse", call.agent, call=call, dialect=CLAUDE)
        is_change = tool_shapes.shape_of(call.name, call.arguments).name in ("Edit", "Write")
        if is_change and self._bridge.matching(after):
            notes["original"] = await self._file_text(call)
        try:
            return await call_next(call=await self._with_env_file(call))
        finally:
            notes["duration_ms"] = round((trio.current_time() - started) * 1000)

    async def _file_text(self, call: ToolCall) -> str | None:
        path = tool_shapes.claude_input(call)["file_path"]
        with contextlib.suppress(ToolError):
            async with self._ctx.fs.open(path, self._ctx.sandbox_policy.for_call(call)) as file:
                data: bytes = await file.read(_MAX_ORIGINAL_BYTES)
                return data.decode(errors="replace") if len(data) == file.info.size else None
        return None

    async def _with_env_file(self, call: ToolCall) -> ToolCall:
        """Have a command load what hooks put in `CLAUDE_ENV_FILE`, from a copy that it can read."""
        if call.name != "bash" or not call.arguments.get("command", "").strip():
            return call
        path = beside_log(payloads.root_of(call.agent), "env.sh")
        if not (lines := path.exists() and path.read_bytes()):
            return call
        if lines not in self._env_files:
            async with self._ctx.fs.scratch_file("env") as file:
                await file.write(lines)
            self._env_files[lines] = file.path
        command = f". {shlex.quote(self._env_files[lines])}; {call.arguments['command']}"
        return call._replace(arguments=call.arguments | {"command": command})

    async def _after(self, call: ToolCall, call_next: Next[ToolResult]) -> ToolResult:
        result = await call_next()
        hook_events = _events_after(call, result, self._notes(call))
        if not any(map(self._bridge.matching, hook_events)):
            return result
        verdict = merge([await self._bridge.fire_for_next_step(fired) for fired in hook_events])
        if verdict.updated_output is not None:
            result = responses.with_output(result, verdict.updated_output)
        remarks = [f"A hook objects: {verdict.reason}"] if verdict.blocks else []
        if await self._is_stale(call, result):
            remarks.append("A hook has changed the file since. Read it before you edit it again.")
        return result._replace(text="\n\n".join([result.text, *remarks]))

    async def _is_stale(self, call: ToolCall, result: ToolResult) -> bool:
        meta = result.meta or {}
        if not ("change" in meta and (seen := meta.get("observed"))):
            return False
        info = await self._ctx.fs.stat(seen["path"], self._ctx.sandbox_policy.for_call(call))
        return bool(info and info.version != seen["version"])

    def _note(self, call: ToolCall, result: ToolResult) -> None:
        state = self._bridge.state(call.agent)
        notes = state.calls.pop(call.id, {})
        if not result.concludes_turn:
            state.blocks_in_a_row = 0
        if result.error == "TOOL_DENIED" and not notes.get("blocked"):
            fields = {"reason": result.text.removeprefix("Error: ")}
            for part in _parts(call):
                self._bridge.announce(HookEvent("PermissionDenied", call.agent, fields, part))
        if self._bridge.hooks(call.agent, "PostToolBatch"):
            fields = payloads.tool_fields(HookEvent("PostToolBatch", call.agent), call, CLAUDE)
            state.batch.append(fields | {"tool_response": result.text})


def _parts(call: ToolCall) -> list[ToolCall]:
    """Return the writes and edits that a call such as a patch amounts to, or else the call."""
    tool = call.agent.ctx.tools.available(call.agent).get(call.name)
    parts = []
    if split := getattr(tool, "split", None):
        with contextlib.suppress(ToolError):
            parts = [call._replace(name=name, arguments=own) for name, own in split(call.arguments)]
    return parts or [call]


def _events_after(call: ToolCall, result: ToolResult, notes: Json) -> Sequence[HookEvent]:
    agent, fields = call.agent, {"duration_ms": notes.get("duration_ms", 0)}
    success = HookEvent("PostToolUse", agent, fields, call, result, notes.get("original"))
    code = (result.meta or {}).get("exitCode")
    if not (result.error or code):
        return [success]
    error = f"Exit code {code}\n{result.text}" if code else result.text.removeprefix("Error: ")
    fields = {**fields, "error": error, "is_interrupt": False}
    failure = HookEvent("PostToolUseFailure", agent, fields, call)
    # To Codex, a command that fails is still a call that worked.
    return [failure] if result.error else [failure, success._replace(dialect=CODEX)]
