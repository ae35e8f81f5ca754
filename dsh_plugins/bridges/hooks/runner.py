"""Runs the hooks of an event in parallel, and logs each run with any API keys redacted."""

import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

import trio

from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json, events
from dsh_plugins.bridges.hooks import payloads
from dsh_plugins.bridges.hooks.config import Hook
from dsh_plugins.bridges.hooks.handlers import run_hook
from dsh_plugins.bridges.hooks.payloads import HookEvent
from dsh_plugins.bridges.hooks.transcript import TranscriptFiles
from dsh_plugins.bridges.hooks.verdicts import Output, Verdict, judge, merge
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.processes import Capture
from dsh_plugins.kit.redaction import redacted

MAX_TEXT_BYTES = 10_000
MAX_AT_ONCE = 32
"""A limit is needed, since a guard that finds no file descriptors lets the call through."""
_BYTES_IN_A_TOKEN = 4
_MAX_LOGGED_CHARS = 4000
PendingVerdict = Callable[[], Awaitable[Verdict]]
Detach = Callable[[Agent, PendingVerdict, Hook], None]


class HookRun(NamedTuple):
    payload: Json
    output: Output
    verdict: Verdict


def select(hooks: Sequence[Hook], fired: HookEvent) -> list[Hook]:
    """Return the hooks that apply. A handler that several files repeat runs once."""
    chosen: dict[object, Hook] = {}
    for hook in hooks:
        if payloads.applies(hook, fired):
            chosen.setdefault(hook.identity, hook)
    return [*chosen.values()]


class Runner:
    def __init__(self, ctx: Context, detach: Detach | None = None) -> None:
        """`detach` takes over the hooks that send themselves to the background."""
        self._ctx, self._detach = ctx, detach
        self.transcripts = TranscriptFiles()

    async def run_all(self, hooks: Sequence[Hook], fired: HookEvent) -> Verdict:
        ended: list[tuple[Hook, Verdict]] = []
        room = trio.Semaphore(MAX_AT_ONCE)

        async def run(hook: Hook) -> None:
            async with room:
                verdict = (await self.run(hook, fired)).verdict
            ended.append((hook, verdict))

        async with open_nursery() as nursery:
            for hook in hooks:
                nursery.start_soon(run, hook)
        return self._reported(ended)

    async def run(self, hook: Hook, fired: HookEvent) -> HookRun:
        agent, start_time = fired.agent, trio.current_time()
        transcript = self.transcripts.update(payloads.root_of(agent))
        payload = payloads.payload(fired, hook.dialect, transcript)
        started = events.HookStarted(
            id=os.urandom(6).hex(),
            event=hook.event,
            source=str(hook.origin.path),
            handler=redacted(self._ctx, hook.shown),
            call_id=fired.call.id if fired.call else None,
            status=hook.handler.get("statusMessage"),
        )
        agent.session.log(started)
        output, verdict = Output(None), Verdict(failure="cancelled")
        try:
            output = await run_hook(hook, agent, payload, payloads.environment(hook, agent))
            if output.rest and self._detach and agent.ctx.loaded:
                self._detach(agent, partial(self._late_verdict, hook, output.rest), hook)
            elif output.rest:
                output = await output.rest()
            verdict = await self._shortened(judge(hook, output), hook)
        finally:
            ended = events.HookEnded(
                id=started.id,
                event=hook.event,
                exit_code=output.code,
                decision="halt" if verdict.halt is not None else verdict.decision,
                updated_input=verdict.updated_input.input if verdict.updated_input else None,
                reason=self._loggable(verdict.reason),
                failure=self._loggable(verdict.failure),
                stdout=self._loggable(output.stdout),
                stderr=self._loggable(output.stderr),
                duration_ms=round((trio.current_time() - start_time) * 1000),
            )
            agent.session.log(ended)
        return HookRun(payload, output, verdict)

    async def _late_verdict(self, hook: Hook, rest: Callable[[], Awaitable[Output]]) -> Verdict:
        return self._reported([(hook, await self._shortened(judge(hook, await rest()), hook))])

    def _reported(self, ended: Sequence[tuple[Hook, Verdict]]) -> Verdict:
        """Merge the verdicts of some hooks, and show the user their failures and messages."""
        for hook, verdict in ended:
            if verdict.failure:
                name = f"the {hook.event} hook `{hook.shown[:80]}` of {hook.origin.path}"
                self._ctx.notice(f"{name} failed: {redacted(self._ctx, verdict.failure)}")
        merged = merge([verdict for _, verdict in ended])
        for message in merged.messages:
            self._ctx.notice(message)
        return merged

    def _loggable(self, text: str) -> str:
        return redacted(self._ctx, text)[:_MAX_LOGGED_CHARS]

    async def _shortened(self, verdict: Verdict, hook: Hook) -> Verdict:
        """Cut each long text to its two ends and the path of a file that holds all of it."""
        tokens = hook.handler.get("additionalContextLimit")
        limit = MAX_TEXT_BYTES if tokens is None else int(tokens * _BYTES_IN_A_TOKEN)

        async def shorten(text: str) -> str:
            text = redacted(self._ctx, text)
            if not limit or len(text) <= limit:
                return text
            async with Capture(self._ctx.fs, max(limit, 3), "hook") as capture:
                await capture.add(text.encode())
            return capture.text()

        contexts = tuple(
            [each._replace(text=await shorten(each.text)) for each in verdict.contexts]
        )
        return verdict._replace(reason=await shorten(verdict.reason), contexts=contexts)
