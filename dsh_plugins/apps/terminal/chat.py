"""Connects the screen to one conversation at a time."""

import contextlib
import os
import shlex
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from dsh_core.tasks import open_nursery, settle
from dsh_core.wording import describe, printable
from dsh_hookspecs.commands import CommandResult, Commands
from dsh_hookspecs.conversations import Conversation, Conversations, LeaveReason
from dsh_hookspecs.items import Update
from dsh_hookspecs.messages import Block, ImageBlock, Message
from dsh_hookspecs.terminal import Terminal
from dsh_plugins.apps.terminal import asking, help, keys, live, markdown, own_keys
from dsh_plugins.apps.terminal.completion import Suggestions
from dsh_plugins.apps.terminal.copying import copy
from dsh_plugins.apps.terminal.printer import Printer
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.session_picker import complete_session, pick_session
from dsh_plugins.apps.terminal.shell import run_for_user
from dsh_plugins.apps.terminal.switching import SessionSwitcher
from dsh_plugins.apps.terminal.text import BAD, BOLD, DIM, WARN, lines
from dsh_plugins.apps.terminal.unsent import UnsentMessages
from dsh_plugins.apps.terminal.work_panel import WorkPanel
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.flags import agent_options, choices_of
from dsh_plugins.kit.redaction import redacted
from dsh_plugins.kit.slash_commands import split_command

_SECONDS_BEFORE_LOADING = 0.3


async def chat(ctx: Context, terminal: TerminalService, args: Namespace, *, mouse: bool) -> int:
    history = ctx.launch.home / "terminal-history"
    screen = Screen(history, colour=not ctx.launch.env.get("NO_COLOR"), mouse=mouse)
    screen.redact = partial(redacted, ctx)
    with contextlib.ExitStack() as cleanup:
        terminal.attach(screen)
        async with screen.running(), open_nursery() as nursery:
            app = Chat(ctx, terminal, args, nursery, cleanup)
            await app.open_first()
            reason: LeaveReason | None = None
            try:
                await app.begin()
                await app.serve()
                reason = "prompt_input_exit"
            finally:
                nursery.cancel_scope.cancel()
                screen.close()  # closing can be slow, and a second signal would end dsh at once
                await app.sessions.close(reason)
    agent = app.conversation.agent
    if agent.session.turn and os.path.isdir(agent.session.info.cwd):
        print(f"\nTo resume: dsh --session-id {shlex.quote(printable(agent.id))}")
    return 0


async def _load_markdown() -> None:
    """Load the renderer after the first key could be typed, and before the first reply needs it."""
    await trio.sleep(_SECONDS_BEFORE_LOADING)
    await trio.to_thread.run_sync(markdown.render, "text", 80)


class Chat:
    conversation: Conversation

    def __init__(
        self,
        ctx: Context,
        terminal: TerminalService,
        args: Namespace,
        nursery: trio.Nursery,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._ctx, self._terminal, self._screen = ctx, terminal, terminal.screen
        self._args, self._nursery, self._cleanup = args, nursery, cleanup
        self.sessions = SessionSwitcher(ctx, terminal, choices_of(args), self._show, cleanup)
        self._work = WorkPanel(terminal)
        self._commands: list[trio.CancelScope] = []
        """The user's slash commands, shell commands and keys that are running or waiting."""
        self._in_order = trio.StrictFIFOLock()
        """What is typed after a command waits for it, since that may change the session."""

    async def open_first(self) -> None:
        ctx, screen, terminal = self._ctx, self._screen, self._terminal
        public = ctx.require(Terminal)
        for undo in (
            ctx.on("notice", self._notice),
            ctx.on(
                "approval_request", lambda request: asking.approval(terminal, request), trylast=True
            ),
            ctx.on("user_questions", lambda questions: asking.questions(terminal, questions)),
            public.panel("calls", self._work.calls, order=10),
            public.panel("spinner", self._work.spinner, order=90),
            public.completions("resume", complete_session),
            public.picker("help", partial(help.show, terminal)),
            *own_keys.add(public, screen),
        ):
            self._cleanup.callback(undo)
        screen.show([[(BOLD, "dsh"), (DIM, " · /help lists the commands, /keys the keys")]])
        for notice in terminal.early_notices:
            self._notice(notice)
        await asking.trust(screen, ctx)
        options = agent_options(self._args)
        if self._args.pick and (picked := await pick_session(ctx)):
            options = options._replace(session_id=picked, resume=True)
        self._show(await ctx.require(Conversations).open(options))

    async def begin(self) -> None:
        start = self._nursery.start_soon
        start(live.keep_drawn, self._terminal, self._before_redraw)
        start(Suggestions(self._terminal).follow_typing)
        start(_load_markdown)
        if task := " ".join(self._args.task or ()):  # Up brings it back, also if a key is missing
            self._screen.remember(task)
        if not await self.sessions.ask_for_missing_key() and task:
            await self._start(task, partial(self._submit, task, steer=False))

    async def serve(self) -> None:
        async for kind, words in self._screen.inputs:
            if kind == "leave":
                break
            if kind == "key":
                await self._start("", partial(self._press, words))
            elif kind == "copy":
                self._nursery.start_soon(self._copy, words)
            elif kind == "take back":
                self._unsent.take_back()
                self._changed()
            elif kind != "interrupt":
                await self._start(words, partial(self._submit, words, steer=kind == "send"))
            elif self._commands:
                self._commands[-1].cancel()
            else:
                self.conversation.interrupt()
                self._terminal.refresh()
        if not self._screen.composer.draft.text:
            self._unsent.withdraw_returned()

    def _show(self, conversation: Conversation) -> None:
        terminal = self._terminal
        self.conversation = terminal.shown = conversation
        self._printer = printer = Printer(terminal)
        self._unsent = unsent = UnsentMessages(self._screen, conversation)
        printer.replay()

        def on_update(agent: Agent, update: Update) -> None:
            if agent is conversation.agent:
                printer.draw(update)
                unsent.follow(update.item)
            for watcher in terminal.watchers.current.values():
                try:
                    watcher.function(agent, update)
                except Exception as error:
                    self._notice(live.failure(watcher, error))
            terminal.refresh()

        conversation.watch(on_update)
        scope = self._ctx.within(conversation.agent.ctx)
        scope.on("agent_status", self._changed)
        if commands := scope.get(Commands):
            self.sessions.register(commands)
            commands.register("keys", lambda *_: help.key_list(terminal), "List the keys")
            commands.register("quit", self._quit, "Leave")
            commands.register("exit", self._quit, "The same as /quit", fallback=True)
        self._changed()

    async def _start(self, line: str, action: Callable[[], Awaitable[None]]) -> None:
        """Act on a typed line or a key, in a task that Esc can cancel. Tasks begin in order."""

        async def act(task_status: trio.TaskStatus[None]) -> None:
            task_status.started()
            with scope:
                try:
                    await action()
                except Exception as error:
                    self._screen.say(describe(error), BAD)
            self._commands.remove(scope)
            self._changed()

        scope = trio.CancelScope()
        self._commands.append(scope)
        self._work.own_command = line or "Working"
        self._changed()
        await self._nursery.start(act)

    async def _copy(self, selected: str) -> None:
        terminal, env = self._ctx.require(Terminal), self._ctx.launch.env
        self._screen.remark = await copy(terminal, env, selected)
        self._screen.refresh()

    async def _press(self, name: str) -> None:
        if key := self._terminal.keys.current.get(name):
            await settle(key.function(self.conversation.agent))

    async def _submit(self, line: str, *, steer: bool) -> None:
        async with contextlib.AsyncExitStack() as stack:
            attached: list[Block] = []
            try:
                await stack.enter_async_context(self._in_order)
                if not line.startswith("!"):
                    attached = await self._attached_to(line)
            except BaseException:
                self._screen.restore(line)
                raise
            if not line.startswith("!"):
                line = await self._with_picked_arguments(line)
                result = line and await self._unsent.submit(line, steer=steer, attached=attached)
                if result:
                    await self._report(line, result)
                return
        self._screen.show(lines(line, BOLD), gap=True)
        try:
            await run_for_user(
                self.conversation.agent,
                line,
                self._work.add_own_output,
                lambda output: self._screen.show(lines(output, "", "  ")),
            )
        finally:
            self._work.own_output = b""

    async def _attached_to(self, line: str) -> list[Block]:
        """Read the files that a line names. A command takes only words, so its images go ahead."""
        command, agent = split_command(line), self.conversation.agent
        words = command[1] if command else line
        if not ("@" in words or "/" in words):
            return []
        from dsh_plugins.apps.terminal.mentions import attached_files

        attached = await attached_files(agent, words, self._notice)
        if command and (images := [each for each in attached if isinstance(each, ImageBlock)]):
            agent.inject(Message("user", tuple(images), "user"))
        return [] if command else attached

    async def _with_picked_arguments(self, line: str) -> str:
        """Open the picker of a command that is typed alone. Return nothing if it is cancelled."""
        picker = line.startswith("/") and self._terminal.pickers.current.get(line.strip()[1:])
        if not picker:
            return line
        arguments = await picker.function(self.conversation.agent)
        return "" if arguments is None else f"{line.strip()} {arguments}".strip()

    async def _report(self, line: str, result: CommandResult) -> None:
        id, is_busy = result.open_session, self.conversation.busy
        if id and not is_busy:
            await self.sessions.follow(id)
        if result.text:
            self._screen.show(lines(line, BOLD), gap=True)
            self._screen.show(lines(result.text, BAD if result.failed else "", "  "))
        if id and is_busy:
            self._notice(f"The agent is still working here. To open the copy later: /resume {id}")

    def _changed(self) -> None:
        self._update()
        self._terminal.refresh()

    def _before_redraw(self) -> None:
        self._update()
        self._printer.show_unfinished()

    def _update(self) -> None:
        screen, work, agent = self._screen, self._work, self.conversation.agent
        if agent.ctx.loaded:
            screen.working = agent.working or bool(self._commands)
            work.since = (work.since or time.monotonic()) if screen.working else None
            work.own_command = work.own_command if self._commands else ""
            self._unsent.show()

    def _notice(self, text: str) -> bool:
        self._screen.say(text, WARN)
        return True

    async def _quit(self, agent: Agent, arguments: str) -> None:
        self._screen.tell(keys.Input("leave"))
