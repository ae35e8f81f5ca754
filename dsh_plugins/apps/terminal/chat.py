"""Connects the screen to one agent at a time."""

import contextlib
import os
import shlex
import tempfile
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Literal

import trio

from dsh_core.tasks import open_nursery
from dsh_core.wording import describe, printable
from dsh_hookspecs.agents import AgentOptions, Target
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.commands import CommandResult, Commands
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.events import Event
from dsh_plugins.apps.demo import script as demo
from dsh_plugins.apps.terminal import asking, keys, markdown
from dsh_plugins.apps.terminal.completion import Suggestions
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.shell import run_for_user
from dsh_plugins.apps.terminal.status import status_line
from dsh_plugins.apps.terminal.text import BAD, DIM, WARN, lines, plain
from dsh_plugins.apps.terminal.transcript import Transcript
from dsh_plugins.kit import Agent, Context, Message
from dsh_plugins.kit.flags import agent_options
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.redaction import redacted
from dsh_plugins.kit.retiring import retire

_Reason = Literal["clear", "resume", "prompt_input_exit"]


async def chat(ctx: Context, args: Namespace) -> int:
    suggestions = Suggestions()
    colour = not ctx.launch.env.get("NO_COLOR")
    screen = Screen(ctx.launch.home / "terminal-history", suggestions, colour=colour)
    screen.redact = partial(redacted, ctx)
    with contextlib.ExitStack() as cleanup:
        async with screen.running(), open_nursery() as nursery:
            session = Chat(ctx, screen, suggestions, nursery, cleanup)
            try:
                await session.begin(args)
                await session.serve()
            finally:
                nursery.cancel_scope.cancel()
                await session.close()
    if (agent := session.agent) and agent.session.turn and os.path.isdir(agent.session.info.cwd):
        print(f"\nTo go on: dsh --session-id {shlex.quote(printable(agent.id))}")
    return 0


class Chat:
    def __init__(
        self,
        ctx: Context,
        screen: Screen,
        suggestions: Suggestions,
        nursery: trio.Nursery,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self.agent: Agent | None = None
        self._ctx, self._screen, self._suggestions = ctx, screen, suggestions
        self._nursery, self._cleanup = nursery, cleanup
        self._errands: dict[trio.CancelScope, None] = {}
        """Commands of the user's that are running."""
        self._in_order = trio.StrictFIFOLock()
        """What is typed after a command waits for it, since that may change the session."""
        self._sent: list[Message] = []
        """The user's messages that have not entered the conversation yet."""
        self._fresh = AgentOptions()

    async def begin(self, args: Namespace) -> None:
        ctx, screen = self._ctx, self._screen
        for undo in (
            ctx.on("notice", self._notice),
            ctx.on(
                "approval/request", lambda request: asking.approval(screen, request), trylast=True
            ),
            ctx.on("user/questions", lambda questions: asking.questions(screen, questions)),
        ):
            self._cleanup.callback(undo)
        greeting = f" in {plain(str(ctx.launch.cwd))} · /help lists commands, /keys the keys"
        screen.show([[("bold", "dsh"), (DIM, greeting)]])
        await asking.trust(screen, ctx)
        options = agent_options(args)
        self._fresh = AgentOptions(choices=options.choices)
        if args.pick and (picked := await asking.session(screen, ctx)):
            options = options._replace(session_id=picked, resume=True)
        agent = await self._open(options)
        # Load the renderer while the user types, so that the first reply need not wait for it.
        self._nursery.start_soon(
            trio.to_thread.run_sync, lambda: markdown.render("", 80, colour=False)
        )
        if await self._wants_demo(agent):
            await self._demo()
        elif args.task:
            self._send(" ".join(args.task), queue=True)

    async def serve(self) -> None:
        async for kind, line in self._screen.inputs:
            if kind == "leave":
                self._announce_leaving("prompt_input_exit")
                return
            if kind == "interrupt":
                self._interrupt()
            elif kind == "expand":
                self._transcript.expand()
            else:
                self._send(line, queue=kind == "queue")

    async def close(self) -> None:
        if self.agent:
            await retire(self._ctx, self.agent)

    def _announce_leaving(self, reason: _Reason) -> None:
        if self.agent:
            self.agent.ctx.hooks.agent_left(agent=self.agent, reason=reason)

    async def _open(self, options: AgentOptions) -> Agent:
        """The present agent stays if the new one cannot start."""
        agent: Agent = await self._ctx.agents.start(options)
        self._announce_leaving("resume" if options.resume else "clear")
        previous, self.agent, self._suggestions.agent = self.agent, agent, agent
        if previous:
            await retire(self._ctx, previous)
        self._transcript = transcript = Transcript(self._screen, agent)
        transcript.replay()

        def on_event(event: Event) -> None:
            transcript.draw(event)
            if event.type in ("step/start", "turn/end"):
                self._follow_sent(agent, entered=event.type == "step/start")
            if event.type != "assistant/chunk":
                self._update()

        scope = self._ctx.within(agent.ctx)
        scope.on("session/event", on_event)
        scope.on("agent/status", self._update)
        if commands := scope.get("commands"):
            commands.register("new", self._new, "Start a new session")
            commands.register("clear", self._new, "The same as /new")
            commands.register("resume", self._resume, "Go on with an earlier session", "[ID]")
            commands.register("keys", self._keys, "List the keys")
            commands.register("quit", self._quit, "Leave")
        self._update()
        return agent

    def _send(self, line: str, *, queue: bool) -> None:
        async def errand() -> None:
            try:
                await self._in_order.acquire()
            except trio.Cancelled:
                self._screen.restore(line)
                raise
            try:
                agent = self.agent
                assert agent
                if not line.startswith("!"):
                    await self._deliver(agent, line, queue=queue)
                    return
            finally:
                self._in_order.release()
            self._screen.show(lines(line, "bold"), gap=True)
            self._screen.show(lines(await run_for_user(agent, line), "", "  "))

        self._nursery.start_soon(self._run, errand, line)

    async def _deliver(self, agent: Agent, line: str, *, queue: bool) -> None:
        commands = agent.ctx.get(Commands)
        result = await commands.run(agent, line) if commands else None
        if result:
            await self._report(agent, line, result)
        else:
            send = agent.followup if queue or agent.status == "idle" else agent.steer
            self._sent.append(send(line))

    def _follow_sent(self, agent: Agent, *, entered: bool) -> None:
        """What an interrupt, a hook or a failure has kept out goes back into the composer."""
        waiting = {message.id for _, message in self._unsent(agent)}
        if not entered:
            self._screen.restore("\n".join(m.text for m in self._sent if m.id not in waiting))
        self._sent = [message for message in self._sent if message.id in waiting]

    async def _run(self, errand: Callable[[], Awaitable[None]], line: str) -> None:
        with trio.CancelScope() as scope:
            self._errands[scope] = None
            if self._screen.working_since is None:
                self._screen.activity = line.partition("\n")[0][:40]
            self._update()
            try:
                await errand()
            except Exception as error:
                self._screen.show(lines(describe(error), BAD), gap=True)
            finally:
                del self._errands[scope]
                self._update()

    async def _report(self, agent: Agent, line: str, result: CommandResult) -> None:
        if result.text:
            self._screen.show(lines(line, "bold"), gap=True)
            self._screen.show(lines(result.text, BAD if result.failed else "", "  "))
        if result.open_session and self._is_at_work(agent):
            self._notice(f"The work goes on here. Later: /resume {result.open_session}")
        elif result.open_session:
            # As in a fork: what the user has chosen since the start outranks its flags.
            permission = agent.ctx.get(Permission)
            chosen = dict.fromkeys(("model", "reasoning_effort", "plan"))
            await self._go_on_in(
                result.open_session, **chosen, permission=permission and permission.preset(agent)
            )

    async def _go_on_in(self, id: str, **choices: object) -> None:
        """A stored session has a mode of its own."""
        choices = {**self._fresh.choices, "mode": None, **choices}
        await self._open(AgentOptions(session_id=id, resume=True, choices=choices))

    def _is_at_work(self, agent: Agent) -> bool:
        """To go on in another session would end that work, also a subagent's."""
        family = [each for each in self._ctx.agents.live.values() if agent in ancestry(each)]
        is_running = any(each.status == "running" for each in family)
        return is_running or bool(self._sent)

    def _require_rest(self, agent: Agent) -> None:
        if self._is_at_work(agent):
            raise DshError("The agent is at work. Wait for it, or interrupt it with Esc.")

    def _interrupt(self) -> None:
        if self._errands:
            next(reversed(self._errands)).cancel()
        elif agent := self.agent:
            news = [m for m in agent.inbox.pending("next-step") if m.source != "user"]
            agent.cancel()
            for message in news:  # such as the output of a `!` command
                agent.inject(message)
            self._follow_sent(agent, entered=False)

    def _unsent(self, agent: Agent) -> list[tuple[str, Message]]:
        queues: dict[str, Target] = {"steering": "next-step", "queued": "next-turn"}
        waiting = [(how, m) for how, queue in queues.items() for m in agent.inbox.pending(queue)]
        return [(how, message) for how, message in waiting if message.source == "user"]

    def _update(self) -> None:
        screen, agent = self._screen, self.agent
        if agent is None or not agent.ctx.loaded:
            return
        working = agent.status == "running" or self._errands
        screen.working_since = (screen.working_since or time.monotonic()) if working else None
        screen.waiting = [
            [(DIM, f"  {how}: {' '.join(plain(message.text[:200]).split())}")]
            for how, message in self._unsent(agent)
            if agent.status == "running"
        ]
        try:
            screen.status = status_line(agent)
        except DshError as error:
            screen.status = str(error)
        screen.refresh()

    def _notice(self, text: str) -> bool:
        self._screen.show(lines(text, WARN), gap=True)
        return True

    async def _wants_demo(self, agent: Agent) -> bool:
        """The user is asked only if the model's key is missing."""
        get = agent.ctx.get
        provider = get("llm").route(get("models").current(agent)).provider
        name = provider.api_key_env
        if not name or get("llm").has_key(provider):
            return False
        return await asking.wants_demo(self._screen, self._ctx, name)

    async def _demo(self) -> None:
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dsh-demo-"))
        demo.make_project(Path(folder))
        note = "The model's replies are scripted; all else is real. /new leaves the demo."
        self._screen.show(lines(note, WARN), gap=True)
        choices = {**self._fresh.choices, "model": demo.MODEL}
        agent = await self._open(AgentOptions(os.path.realpath(folder), choices=choices))
        agent.followup(demo.TASK)

    async def _new(self, agent: Agent, arguments: str) -> str:
        self._require_rest(agent)
        fresh = await self._open(AgentOptions(choices={**self._fresh.choices, "cleared": True}))
        if await self._wants_demo(fresh):
            await self._demo()
        return "This is a new session."

    async def _resume(self, agent: Agent, id: str) -> None:
        self._require_rest(agent)
        if chosen := id or await asking.session(self._screen, self._ctx):
            await self._go_on_in(chosen)

    async def _keys(self, agent: Agent, arguments: str) -> str:
        return keys.HELP

    async def _quit(self, agent: Agent, arguments: str) -> None:
        self._screen.tell(keys.Input("leave"))
