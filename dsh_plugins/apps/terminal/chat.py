"""Connects the screen to one conversation at a time."""

import contextlib
import os
import shlex
import tempfile
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

import trio

from dsh_core.tasks import open_nursery
from dsh_core.wording import describe, printable
from dsh_hookspecs.agents import AgentOptions, Choices
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.commands import CommandResult, Commands
from dsh_hookspecs.conversations import Conversation, Conversations, LeaveReason
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.items import Update
from dsh_hookspecs.models import Llm, Models
from dsh_plugins.apps.demo import script as demo
from dsh_plugins.apps.terminal import asking, keys, markdown
from dsh_plugins.apps.terminal.completion import Suggestions
from dsh_plugins.apps.terminal.printer import Printer
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.shell import run_for_user
from dsh_plugins.apps.terminal.status import status_line
from dsh_plugins.apps.terminal.text import BAD, DIM, WARN, lines, plain
from dsh_plugins.apps.terminal.unsent import UnsentMessages
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.flags import agent_options, choices_of
from dsh_plugins.kit.redaction import redacted


async def chat(ctx: Context, args: Namespace) -> int:
    suggestions = Suggestions()
    colour = not ctx.launch.env.get("NO_COLOR")
    screen = Screen(ctx.launch.home / "terminal-history", suggestions, colour=colour)
    screen.redact = partial(redacted, ctx)
    with contextlib.ExitStack() as cleanup:
        async with screen.running(), open_nursery() as nursery:
            app = Chat(ctx, screen, suggestions, nursery, cleanup)
            await app.open_first(args)
            reason: LeaveReason | None = None
            try:
                await app.begin(args)
                await app.serve()
                reason = "prompt_input_exit"
            finally:
                nursery.cancel_scope.cancel()
                await app.conversation.close(reason)
    agent = app.conversation.agent
    if agent.session.turn and os.path.isdir(agent.session.info.cwd):
        print(f"\nTo go on: dsh --session-id {shlex.quote(printable(agent.id))}")
    return 0


class Chat:
    conversation: Conversation

    def __init__(
        self,
        ctx: Context,
        screen: Screen,
        suggestions: Suggestions,
        nursery: trio.Nursery,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._ctx, self._screen, self._suggestions = ctx, screen, suggestions
        self._nursery, self._cleanup = nursery, cleanup
        self._conversations = ctx.require(Conversations)
        self._commands: list[trio.CancelScope] = []
        """The user's slash commands and shell commands that are running or waiting."""
        self._in_order = trio.StrictFIFOLock()
        """What is typed after a command waits for it, since that may change the session."""

    async def open_first(self, args: Namespace) -> None:
        ctx, screen = self._ctx, self._screen
        for undo in (
            ctx.on("notice", self._notice),
            ctx.on(
                "approval_request", lambda request: asking.approval(screen, request), trylast=True
            ),
            ctx.on("user_questions", lambda questions: asking.questions(screen, questions)),
        ):
            self._cleanup.callback(undo)
        greeting = f" in {plain(str(ctx.launch.cwd))} · /help lists commands, /keys the keys"
        screen.show([[("bold", "dsh"), (DIM, greeting)]])
        await asking.trust(screen, ctx)
        options, self._flags = agent_options(args), choices_of(args)
        if args.pick and (picked := await asking.session(screen, ctx)):
            options = options._replace(session_id=picked, resume=True)
        self._show(await self._conversations.open(options))

    async def begin(self, args: Namespace) -> None:
        # Load the renderer while the user types, so that the first reply need not wait for it.
        self._nursery.start_soon(
            trio.to_thread.run_sync, lambda: markdown.render("", 80, colour=False)
        )
        if not await self._offer_demo() and args.task:
            self._nursery.start_soon(self._handle, keys.Input("queue", " ".join(args.task)))

    async def serve(self) -> None:
        async for input in self._screen.inputs:
            if input.kind == "leave":
                break
            if input.kind == "expand":
                self._printer.expand()
            elif input.kind != "interrupt":
                self._nursery.start_soon(self._handle, input)
            elif self._commands:
                self._commands[-1].cancel()
            else:
                self.conversation.interrupt()
                self._update()
        if not self._screen.composer.text:
            self._unsent.withdraw_returned()

    def _show(self, conversation: Conversation) -> None:
        self.conversation, self._suggestions.agent = conversation, conversation.agent
        self._printer = printer = Printer(self._screen, conversation)
        self._unsent = unsent = UnsentMessages(self._screen, conversation)
        printer.replay()

        def on_update(agent: Agent, update: Update) -> None:
            if agent is conversation.agent:
                printer.draw(update)
                unsent.follow(update.item)
                if update.phase != "changed":
                    self._update()

        conversation.watch(on_update)
        scope = self._ctx.within(conversation.agent.ctx)
        scope.on("agent_status", self._update)
        if commands := scope.get(Commands):
            commands.register("new", self._new, "Start a new session")
            commands.register("clear", self._new, "The same as /new")
            commands.register("resume", self._resume, "Go on with an earlier session", "[ID]")
            commands.register("keys", self._keys, "List the keys")
            commands.register("quit", self._quit, "Leave")
        self._update()

    async def _switch(self, conversation: Conversation) -> None:
        if conversation is not self.conversation:
            await self.conversation.close("resume" if conversation.agent.resumed else "clear")
            self._show(conversation)

    async def _handle(self, input: keys.Input) -> None:
        """Act on a typed line, in a task that Esc can cancel."""
        with trio.CancelScope() as scope:
            self._commands.append(scope)
            if self._screen.working_since is None:
                self._screen.activity = input.text.partition("\n")[0][:40]
            self._update()
            try:
                await self._submit(input.text, steer=input.kind == "send")
            except Exception as error:
                self._screen.show(lines(describe(error), BAD), gap=True)
            finally:
                self._commands.remove(scope)
                self._update()

    async def _submit(self, line: str, *, steer: bool) -> None:
        try:
            await self._in_order.acquire()
        except trio.Cancelled:
            self._screen.restore(line)
            raise
        try:
            if not line.startswith("!"):
                if result := await self._unsent.submit(line, steer=steer):
                    await self._report(line, result)
                return
        finally:
            self._in_order.release()
        self._screen.show(lines(line, "bold"), gap=True)
        self._screen.show(lines(await run_for_user(self.conversation.agent, line), "", "  "))

    async def _report(self, line: str, result: CommandResult) -> None:
        if result.text:
            self._screen.show(lines(line, "bold"), gap=True)
            self._screen.show(lines(result.text, BAD if result.failed else "", "  "))
        if (id := result.open_session) and self.conversation.busy:
            self._notice(f"The work goes on here. Later: /resume {id}")
        elif id:
            # As in a fork: the preset that the user has chosen since the start outranks its flags.
            permission = self._ctx.get(Permission)
            chosen = Choices(
                permission=permission.preset(self.conversation.agent) if permission else None
            )
            await self._switch(await self._conversations.resume(id, self._flags, chosen))

    def _require_idle(self) -> None:
        if self.conversation.busy:
            remedy = "Wait, interrupt it with Esc, or ask it to stop its background jobs."
            raise DshError(f"The agent is at work. {remedy}")

    def _update(self) -> None:
        screen, agent = self._screen, self.conversation.agent
        if not agent.ctx.loaded:
            return
        working = agent.status == "running" or self._commands
        screen.working_since = (screen.working_since or time.monotonic()) if working else None
        self._unsent.show()
        try:
            screen.status = status_line(agent)
        except DshError as error:
            screen.status = str(error)
        screen.refresh()

    def _notice(self, text: str) -> bool:
        self._screen.show(lines(text, WARN), gap=True)
        return True

    async def _offer_demo(self) -> bool:
        """Ask for the model's key if it is missing. Returns whether the demo began instead."""
        agent = self.conversation.agent
        llm, models = agent.ctx.require(Llm), agent.ctx.require(Models)
        provider = llm.route(models.current(agent)).provider
        if not provider.api_key_env or llm.has_key(provider):
            return False
        if not await asking.wants_demo(self._screen, self._ctx, provider.api_key_env):
            return False
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dsh-demo-"))
        demo.make_project(Path(folder))
        self._notice("The model's replies are scripted; all else is real. /new leaves the demo.")
        options = AgentOptions(
            os.path.realpath(folder), choices=self._flags | {"model": demo.MODEL}
        )
        await self._switch(await self._conversations.open(options))
        self.conversation.send(demo.TASK)
        return True

    async def _new(self, agent: Agent, arguments: str) -> str:
        self._require_idle()
        options = AgentOptions(choices=self._flags | {"cleared": True})
        await self._switch(await self._conversations.open(options))
        await self._offer_demo()
        return "This is a new session."

    async def _resume(self, agent: Agent, id: str) -> None:
        self._require_idle()
        if chosen := id or await asking.session(self._screen, self._ctx):
            await self._switch(await self._conversations.resume(chosen, self._flags))

    async def _keys(self, agent: Agent, arguments: str) -> str:
        return keys.HELP

    async def _quit(self, agent: Agent, arguments: str) -> None:
        self._screen.tell(keys.Input("leave"))
