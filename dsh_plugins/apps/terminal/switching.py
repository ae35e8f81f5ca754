"""Opens the next session for `/new`, `/resume`, a fork or the demo. No job ends without a word."""

import contextlib
import os
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import get_args

from dsh_hookspecs.agents import AgentOptions, Choices
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.conversations import Conversation, Conversations, LeaveReason
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Mode
from dsh_hookspecs.models import Llm, Models
from dsh_hookspecs.orchestration import Plan
from dsh_hookspecs.terminal import Option
from dsh_plugins.apps.demo import script as demo
from dsh_plugins.apps.terminal.family import family, running_jobs
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.session_picker import pick_session
from dsh_plugins.apps.terminal.text import WARN
from dsh_plugins.kit import Agent, Context


class SessionSwitcher:
    def __init__(
        self,
        ctx: Context,
        terminal: TerminalService,
        flags: Choices,
        show: Callable[[Conversation], None],
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._ctx, self._terminal, self._flags = ctx, terminal, flags
        self._show, self._cleanup = show, cleanup
        self._conversations = ctx.require(Conversations)

    def register(self, commands: Commands) -> None:
        commands.register("new", self._new, "Start a new session")
        commands.register("clear", self._new, "The same as /new")
        commands.register("resume", self._resume, "Go on with an earlier session", "[ID]")
        about = "Choose a provider, and store its key"
        commands.register("login", self._login, about, fallback=True)

    async def ask_for_missing_key(self) -> bool:
        """Set up a provider if the model's key is missing, and return whether the demo began."""
        agent = self._terminal.conversation.agent
        llm, models = agent.ctx.require(Llm), agent.ctx.require(Models)
        provider = llm.route(models.current(agent)).provider
        if not provider.api_key_env or llm.has_key(provider):
            return False
        return await self._set_up(f"{provider.api_key_env} is not set. Which provider do you use?")

    async def follow(self, id: str) -> None:
        """Go on in the session that a command such as `/fork` has made."""
        # The preset that the user has chosen since the start outranks the command line's.
        permission, agent = self._ctx.get(Permission), self._terminal.conversation.agent
        chosen = Choices(permission=permission.preset(agent) if permission else None)
        await self._switch(self._conversations.resume(id, self._flags, chosen))

    async def close(self, reason: LeaveReason | None) -> None:
        """Close the conversation that is shown, and name the jobs that end with it."""
        conversation = self._terminal.conversation
        if conversation.agent.ctx.loaded and (jobs := running_jobs(conversation.agent)):
            self._terminal.show([(WARN, f"Stopped the job {job.id}: {job.label}")] for job in jobs)
        await conversation.close(reason)

    async def _switch(self, opening: Awaitable[Conversation]) -> None:
        screen = self._terminal.screen
        old_blocks = screen.transcript.finished_blocks  # notices of the new session come after them
        if (conversation := await opening) is not self._terminal.conversation:
            screen.in_thread(lambda: screen.transcript.drop_first(old_blocks))
            await self.close("resume" if conversation.agent.resumed else "clear")
            self._show(conversation)

    async def _may_switch(self) -> bool:
        """Ask before jobs are stopped for another session. Raises DshError while an agent works."""
        conversation = self._terminal.conversation
        if not conversation.busy:
            return True
        jobs = running_jobs(conversation.agent)
        if not jobs or any(agent.working for agent in family(conversation.agent)):
            raise DshError("The agent is working. Wait, or interrupt it with Esc.")
        question = f"Leaving this session stops: {', '.join(job.label for job in jobs)}"
        options = [Option("Stay here", key="n"), Option("Stop and go on", key="y")]
        return await self._terminal.choose(question, options, search=False) == 1

    async def _set_up(self, question: str) -> bool:
        from dsh_plugins.apps.terminal.first_run import choose_provider

        terminal = self._terminal
        wants_demo = await choose_provider(terminal.screen, terminal.conversation.agent, question)
        if not (wants_demo and await self._may_switch()):
            return False
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dsh-demo-"))
        demo.make_project(Path(folder))
        choices = self._flags | {"model": demo.MODEL, "worktree": False}
        options = AgentOptions(os.path.realpath(folder), choices=choices)
        await self._switch(self._conversations.open(options))
        note = "The model's replies are scripted; all else is real. /new leaves the demo."
        terminal.screen.say(note, WARN)
        terminal.conversation.send(demo.TASK)
        return True

    async def _login(self, agent: Agent, arguments: str) -> None:
        await self._set_up("Which provider?")

    async def _new(self, agent: Agent, arguments: str) -> str | None:
        if not await self._may_switch():
            return None
        options = AgentOptions(choices=self._flags | {"cleared": True})
        await self._switch(self._open_as_narrow(options, agent))
        await self.ask_for_missing_key()
        return "This is a new session."

    async def _open_as_narrow(self, options: AgentOptions, old: Agent) -> Conversation:
        """Open a session that may do no more than the old one, which the user may have narrowed."""
        permission, plan = self._ctx.get(Permission), self._ctx.get(Plan)
        conversation = await self._conversations.open(options)
        new, width = conversation.agent, get_args(Mode).index
        if permission and width(preset := permission.preset(old)) < width(permission.preset(new)):
            permission.choose(new, preset)
        if plan and plan.active(old):
            plan.set(new, True)
        return conversation

    async def _resume(self, agent: Agent, id: str) -> None:
        if await self._may_switch() and (chosen := id or await pick_session(self._ctx)):
            await self._switch(self._conversations.resume(chosen, self._flags))
