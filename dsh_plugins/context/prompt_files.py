"""Turns the file of a skill or a command into a prompt, and applies its front matter."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dsh_hookspecs import Json, Next, Undo, events
from dsh_hookspecs.commands import CommandResult
from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.models import EFFORTS, Llm, ModelConfig, Models
from dsh_hookspecs.subagents import Role, Subagents
from dsh_hookspecs.tools import Tools
from dsh_plugins.context.read_rules import AGAINST_THE_RULES, is_restricted
from dsh_plugins.kit import Agent, Allow, Ask, Deny, Message, ToolCall, ToolError, ToolResult
from dsh_plugins.kit.front_matter import MarkdownFile
from dsh_plugins.kit.markdown_files import Entry, argument_words
from dsh_plugins.kit.tool_lists import listed_tools, model_named, tool_patterns

MAX_SHELL_LINES = MAX_FILES = 50
_SHELL = re.compile(r"(?ms)^[ \t]*```![ \t]*\n(.*?)\n[ \t]*```|(?<!\S)!`([^`\n]+)`")
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')
_READ_ONLY_AGENTS = ("Explore", "Plan")


class PromptFile:
    def __init__(self, entry: Entry, file: MarkdownFile) -> None:
        self.name, self.file, self.place = entry.name_in(file), file, entry.place
        self.is_skill = entry.kind == "skills"
        self._forks = file.text("context").lower() == "fork"

    async def load(self, agent: Agent, arguments: str, call: ToolCall | None) -> str:
        """Return the text for the model, which has asked for it in the middle of a turn."""
        text = await self._text(agent, arguments, call)
        if self._forks:
            return await self._fork(agent, text, call, in_background=False)
        _TurnSettings(self, agent).begin()
        return text

    async def run(self, agent: Agent, arguments: str) -> CommandResult | None:
        """Start a turn with the text, for a user who has typed the command."""
        text = await self._text(agent, arguments, None)
        if self._forks:
            await self._fork(agent, text, None, in_background=True)
            return CommandResult(f"/{self.name} runs in a subagent.")
        settings, message = _TurnSettings(self, agent), Message.user(text)
        settings.begin_with(message)
        agent.followup(message)
        return None

    async def _text(self, agent: Agent, arguments: str, call: ToolCall | None) -> str:
        """Fill the file in. Neither an argument nor a command's output can add a shell line."""
        real = os.path.realpath(self.file.path)
        if self.place.project and real != self.file.path and await is_restricted(agent, real):
            raise ToolError(f"{self.file.path} links to {real}, and {AGAINST_THE_RULES}.", "SKILL")
        pieces = _SHELL.split(self.file.body) if self.place.expands else [self.file.body]
        if len(pieces) // 3 > MAX_SHELL_LINES:
            raise ToolError(f"{self.file.path} has over {MAX_SHELL_LINES} shell lines.", "SKILL")
        parts, prose, placed = [], [], False
        variables = self._variables(agent)
        for number, piece in enumerate(pieces):
            if piece:
                piece = re.sub(r"\$\{([\w.-]+)\}", lambda m: variables.get(m[1], m[0]), piece)
                piece, has_place = self._fill(piece, arguments)
                placed |= has_place
                if number % 3:
                    piece = await self._output(agent, piece, call)
                else:
                    prose.append(piece)
                parts.append(piece)
        if self.is_skill:
            parts.append(f"\n\n(This skill's files are in {os.path.dirname(self.file.path)})")
        if arguments and not placed:
            parts.append(f"\n\n{'ARGUMENTS: ' if self.place.expands else ''}{arguments}")
            prose.append(arguments)
        if self.place.expands:
            parts += await _mentioned_files(agent, "\n".join(prose), call)
        if self.place.plugin:
            parts.append(f"\n\n(From the plugin {self.place.plugin})")
        agent.ctx.hooks.skill_used(agent=agent, name=self.name)
        return "".join(parts).strip()

    def _variables(self, agent: Agent) -> dict[str, str]:
        models = agent.ctx.get(Models)
        own = {
            "DSH_SKILL_DIR": os.path.dirname(self.file.path),
            "DSH_SESSION_ID": agent.id,
            "DSH_PROJECT_DIR": agent.ctx.require(SandboxPolicy).for_agent(agent).workspace,
            "DSH_EFFORT": (models and models.current(agent).reasoning_effort) or "medium",
        }
        known = {f"${{{name}}}": value for name, value in own.items()}
        return own | {name: known.get(value, value) for name, value in self.place.variables.items()}

    def _fill(self, text: str, arguments: str) -> tuple[str, bool]:
        if self.place.fill:
            names = self.file.value("arguments")
            listed = names.split() if isinstance(names, str) else names
            return self.place.fill(text, arguments, listed)
        words = dict(enumerate(argument_words(arguments), 1))
        # In a skill, a `$1` is most likely shell code.
        pattern = r"\$ARGUMENTS()" if self.is_skill else r"\$(?:ARGUMENTS|([1-9])(?!\d))"
        text, count = re.subn(
            pattern, lambda m: words.get(int(m[1]), "") if m[1] else arguments, text
        )
        return text, count > 0

    async def _output(self, agent: Agent, command: str, call: ToolCall | None) -> str:
        """Run a shell line as the model would: in the sandbox, and under the rules and hooks."""
        tool = "pwsh" if self.file.text("shell").lower() == "powershell" else "bash"
        result = await _execute(agent, tool, {"command": command}, call)
        # Code 1 only says that nothing was found, or that the files differ.
        harmless = (0, 1) if re.match(r"\s*(grep|rg|diff|git (diff|grep)) ", command) else (0,)
        if result.error or (result.meta or {}).get("exitCode", 0) not in harmless:
            problem = f"the shell line `{command}` of {self.file.path} failed:\n{result.text}"
            raise ToolError(problem, "SKILL")
        return result.text.removesuffix("[exit code: 1]").strip()

    async def _fork(
        self, agent: Agent, prompt: str, call: ToolCall | None, *, in_background: bool
    ) -> str:
        """Give the prompt to a subagent. One that runs in the background reports to the model."""
        kind, model = self.file.text("agent"), model_named(agent, self.file.text("model"))
        arguments = {"prompt": prompt, "description": self.name, "subagent_type": kind}
        denied = self.disallowed_tools()
        if kind in _READ_ONLY_AGENTS or (denied and kind in ("", Role().name)):
            # The `subagent` tool cannot give this role, but a rule against that tool must hold.
            as_call = ToolCall(call.id if call else "command", "subagent", arguments, agent)
            await _require_permission(as_call)
            role = Role(kind or Role().name, model=model, disallowed_tools=denied)
            role = role._replace(permission="read-only") if kind in _READ_ONLY_AGENTS else role
            subagents = agent.ctx.require(Subagents)
            if in_background:
                return subagents.start(agent, role, self.name, prompt).id
            outcome = await subagents.run(agent, role, self.name, prompt)
            return outcome.text or outcome.end.message
        more = {"model": model or "", "run_in_background": in_background}
        if (result := await _execute(agent, "subagent", arguments | more, call)).error:
            raise ToolError(result.text.removeprefix("Error: "), result.error or "")
        return result.text

    def disallowed_tools(self) -> list[str]:
        names = listed_tools(self.file, "disallowed-tools")
        return [pattern for name, _ in names for pattern in tool_patterns(name)]


class _TurnSettings:
    """The model, the effort and the denied tools of a file, which hold until the turn ends."""

    def __init__(self, prompt: PromptFile, agent: Agent) -> None:
        self._agent, self._name, self._denied = agent, prompt.name, prompt.disallowed_tools()
        name, effort = model_named(agent, prompt.file.text("model")), prompt.file.text("effort")
        self._model = agent.ctx.require(Models).resolve(name) if name else None
        self._effort = effort.lower() if effort.lower() in EFFORTS else None
        self._undos: list[Undo] = []

    def begin_with(self, message: Message) -> None:
        """Wait for the turn that takes this message, since another may be running."""

        async def look(agent: Agent, messages: Sequence[Message]) -> None:
            if agent is self._agent and any(each.id == message.id for each in messages):
                stop_looking()
                self.begin()

        if self._model or self._effort or self._denied:
            stop_looking = self._agent.ctx.on("agent/pre-step", look, tryfirst=True)

    def begin(self) -> None:
        if self._model or self._effort or self._denied:
            # Log the user's choice, or the next turn would take it from this turn's requests.
            self._agent.ctx.require(Models).select(self._agent)
            on = self._agent.ctx.on
            self._undos = [on("agent/request", self._choose, tryfirst=True)]
            self._undos += [on("tools/guard", self._guard), on("session/event", self._follow)]

    async def _choose(self, agent: Agent, call_next: Next[ModelConfig]) -> ModelConfig:
        config = await call_next()
        if agent is not self._agent:
            return config
        if self._model:
            config = config._replace(provider=self._model.provider, model=self._model.model)
        info = (await agent.ctx.require(Llm).describe(config)).model
        effort = info.nearest_effort(self._effort or config.reasoning_effort)
        return config._replace(reasoning_effort=effort)

    async def _guard(self, call: ToolCall) -> Deny | None:
        if any(fnmatchcase(call.name, pattern) for pattern in self._denied):
            return Deny(f"{self._name} does not allow the tool {call.name} in this turn.")
        return None

    def _follow(self, session: object, event: events.Event) -> None:
        if session is not self._agent.session:
            return
        if event.read(events.FallbackChosen):
            self._model = None
        elif event.read(events.TurnEnded):
            for undo in self._undos:
                undo()


async def _require_permission(call: ToolCall) -> None:
    """Apply the rules to a call that no tool runs, and ask the user if one says so."""

    async def allow(call: ToolCall, decision: Allow | Ask) -> Allow | Deny:
        return Deny(decision.reason) if isinstance(decision, Ask) else decision

    hooks = call.agent.ctx.hooks
    verdict = await hooks.tools_guard(call=call) or await hooks.tools_authorize(
        call=call, decision=Allow(call), call_next=allow
    )
    if not isinstance(verdict, Allow):
        raise ToolError(f"denied: {verdict.reason}", "TOOL_DENIED")


async def _mentioned_files(agent: Agent, text: str, call: ToolCall | None) -> list[str]:
    """Read each `@path` with the `read` tool, so that the rules apply. Other words are left."""
    found = (quoted or word.rstrip(".,;:!?)") for quoted, word in _MENTION.findall(text))
    parts = []
    for path in list(dict.fromkeys(filter(None, found)))[:MAX_FILES]:
        result = await _execute(agent, "read", {"file_path": path}, call)
        if result.error not in ("FS_NOT_FOUND", "UNKNOWN_TOOL"):
            parts.append(f"\n\nThe content of {path}:\n{result.text}")
    return parts


async def _execute(agent: Agent, tool: str, arguments: Json, call: ToolCall | None) -> ToolResult:
    id = f"{call.id if call else 'command'}:{os.urandom(4).hex()}"
    return await agent.ctx.require(Tools).execute(ToolCall(id, tool, arguments, agent))
