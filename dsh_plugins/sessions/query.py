"""The `session_query` service, with `/cost`, `/fork` and `/rename`. The work is imported on use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

import trio

from dsh_hookspecs import events
from dsh_hookspecs.commands import CommandResult
from dsh_hookspecs.errors import ConfigError, SessionError
from dsh_hookspecs.metering import Meter
from dsh_plugins.kit import Agent, Context, ToolCall, ToolResult

if TYPE_CHECKING:
    from dsh_hookspecs import Next
    from dsh_hookspecs.session_query import Breakdown, Hit, LoggedRequest, Summary
    from dsh_hookspecs.sessions import SessionInfo
    from dsh_plugins.sessions.index import Index
    from dsh_plugins.sessions.store import SessionStore

T = TypeVar("T")
inject = ("sessions",)
provides = ("session_query",)


def apply(ctx: Context) -> None:
    query = Query(ctx)
    ctx.provide("session_query", query)
    ctx.on("agent/created", note_choices)
    ctx.on("tools/post-execute", note_rewrites, tryfirst=True)
    ctx.inject(["commands"], query.add_commands)


def note_choices(agent: Agent) -> None:
    """Log the flags that shape requests, so that a replay can set them again."""
    choices = agent.options.choices
    made = events.ChoicesMade(
        no_network=bool(choices.get("no_network")),
        output_schema=choices.get("output_schema") or None,
        verify=choices.get("verify") or None,
        writable=tuple(map(str, choices.get("writable") or ())),
        protect=tuple(choices.get("protect") or ()),
    )
    if made.to_json():
        agent.session.log(made)


async def note_rewrites(
    call: ToolCall, result: ToolResult, call_next: Next[ToolResult]
) -> ToolResult:
    """Log which part of a result is the tool's own, for a replay. Removed text is never logged."""
    final = await call_next()
    if final.text != result.text:
        start = final.text.find(result.text)
        span = (start, start + len(result.text)) if start >= 0 else ()
        call.agent.session.log(events.ToolRewritten(call_id=call.id, span=span))
    return final


class Query:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._store = cast("SessionStore", ctx.sessions)

    async def list(
        self, cwd: str | None = None, *, limit: int | None = None, subagents: bool = False
    ) -> Sequence[Summary]:
        return await self._ask(lambda index: index.summaries(cwd, limit, subagents))

    async def search(
        self, query: str, cwd: str | None = None, *, id: str | None = None, limit: int = 20
    ) -> Sequence[Hit]:
        return await self._ask(lambda index: index.search(query, cwd, id, limit))

    def rename(self, id: str, title: str) -> None:
        from dsh_plugins.sessions.reading import as_title

        if not as_title(title):
            raise SessionError("the title is empty.", "INVALID_ARGS")
        with self._store.writing(id) as session:
            session.log(events.TitleSet(title=as_title(title)))

    async def delete(self, id: str) -> None:
        from dsh_plugins.sessions.family import delete

        paths = await trio.to_thread.run_sync(delete, self._store, id)
        await self._ask(lambda index: index.forget(paths))

    def fork(self, id: str, turn: int | None = None) -> SessionInfo:
        from dsh_plugins.sessions.family import fork

        return fork(self._ctx.sessions, id, turn)

    async def export(self, id: str, format: str) -> str:
        from dsh_plugins.kit.project_secrets import ProjectSecrets
        from dsh_plugins.kit.redaction import redacted
        from dsh_plugins.sessions.export import export, with_whole_streams

        def text() -> str:
            info, launch = self._store.find(id), self._ctx.launch
            secrets = ProjectSecrets(info.cwd, str(launch.cwd), launch.env)
            log = with_whole_streams(self._store.read(info))
            masked = (event._replace(data=secrets.masked(event.data)) for event in log)
            return export(self._store, info, masked, format)

        return redacted(self._ctx, await trio.to_thread.run_sync(text))

    async def request(self, id: str, turn: int, step: int) -> LoggedRequest:
        from dsh_plugins.sessions.requests import request_of

        events = self._store.read(self._store.find(id))
        return await trio.to_thread.run_sync(request_of, events, turn, step)

    async def cost(self, id: str) -> Breakdown:
        from dsh_plugins.sessions.cost import break_down

        meter = self._ctx.require(Meter)
        return await trio.to_thread.run_sync(break_down, self._store, meter, id)

    async def _ask(self, question: Callable[[Index], T]) -> T:
        from dsh_plugins.sessions.index import ask

        return await trio.to_thread.run_sync(ask, self._store, question)

    def add_commands(self, ctx: Context) -> None:
        ctx.commands.register("cost", self._cost, "Show where the tokens and the money went")
        ctx.commands.register("fork", self._fork, "Continue in a copy of this session", "[TURN]")
        ctx.commands.register("rename", self._rename, "Give this session a title", "TITLE")

    async def _cost(self, agent: Agent, arguments: str) -> str:
        from dsh_plugins.sessions.reports import cost_report

        return cost_report(await self.cost(agent.id))

    async def _fork(self, agent: Agent, arguments: str) -> CommandResult:
        if arguments and not arguments.isdecimal():
            raise ConfigError(f"{arguments!r} is not the number of a turn.")
        copy = self.fork(agent.id, int(arguments) if arguments else None)
        return CommandResult(
            f"Forked as {copy.id}. Both sessions work on the same files.", open_session=copy.id
        )

    async def _rename(self, agent: Agent, arguments: str) -> str:
        self.rename(agent.id, arguments)
        return "Renamed."
