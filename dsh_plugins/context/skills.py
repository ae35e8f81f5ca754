"""The `skills` service and the `skill` tool. The model sees a list, and loads what it needs."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from dsh_core.wording import nearest
from dsh_hookspecs import Undo
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.commands import Commands, Skill, SlashCommand
from dsh_hookspecs.execution import SandboxPolicy
from dsh_hookspecs.setups import Setups
from dsh_hookspecs.tools import Action, Tools
from dsh_plugins.kit import (
    Agent,
    Context,
    Registry,
    Service,
    ToolCall,
    ToolError,
    ToolResult,
    hookimpl,
    inject,
    plugin,
    tool,
    with_caller,
)
from dsh_plugins.kit.calls import text_of
from dsh_plugins.kit.markdown_files import add_catalog_facts, catalogs, places_of

_OPENING = "When a task fits one of these skills, load it with the skill tool first:"


class _Listing:
    """What one agent is told of its skills."""

    def __init__(self) -> None:
        self.turn = -1
        self.facts: dict[str, str] = {}
        self.waiting: list[Skill] = []
        """The skills that are listed only once the agent works on a path that matches."""
        self.matched: set[str] = set()
        self.touched: list[str] = []
        """The paths that the agent has worked on since the last request."""


@plugin
class SkillCatalog(Service):
    name = "skills"
    system_prompt: SystemPrompt = inject()
    commands: Commands = inject()
    tools: Tools = inject()
    custom_skill_dirs: Sequence[Path] = ()

    def apply(self, ctx: Context) -> None:
        self._registered = Registry[Skill]("skill")
        self._listed = WeakKeyDictionary[Agent, _Listing]()
        add_catalog_facts(self.system_prompt, "skills", self._catalog)
        self.commands.source("skills", self._commands)

    @with_caller
    def register(
        self, caller: Context, name: str, description: str, body: Callable[[], str]
    ) -> Undo:
        return self._registered.add(caller, name, Skill(name, description, body))

    def available(self, agent: Agent) -> dict[str, Skill]:
        skills: dict[str, Skill | None] = {**self._registered.values(agent.ctx)}
        places = places_of(agent, "skills", [str(f.absolute()) for f in self.custom_skill_dirs])
        commands = setups.of(agent).commands if (setups := agent.ctx.get(Setups)) else ()
        commands = [place for place in commands if place.commands_are_skills]
        if places or commands:
            from dsh_plugins.context.user_files import find_skills

            skills |= find_skills(agent, places, commands)
        return {name: skill for name, skill in sorted(skills.items()) if skill}

    @tool(
        concurrent=True,
        read_only=True,
        describe=lambda arguments: Action("read", text_of(arguments, "name")),
    )
    async def skill(self, call: ToolCall, name: str, args: str = "") -> str:
        """Load a listed skill's instructions."""
        skills = {key: s for key, s in self.available(call.agent).items() if s.for_model}
        if name not in skills:
            raise ToolError(f"there is no skill {name!r}.{nearest(name, skills)}", "UNKNOWN_SKILL")
        load = skills[name].load
        return await load(call, args) if load else _instructions(skills[name])

    @hookimpl
    def tools_result(self, call: ToolCall, result: ToolResult) -> None:
        if path := (result.meta or {}).get("observed", {}).get("path", ""):
            self._listed.setdefault(call.agent, _Listing()).touched.append(path)

    def _catalog(self, agent: Agent) -> dict[str, str]:
        listing = self._listed.setdefault(agent, _Listing())
        touched, listing.touched = listing.touched, []
        if listing.turn != agent.session.turn or _matching(agent, listing.waiting, touched):
            found = self.available(agent) if "skill" in self.tools.available(agent) else {}
            skills = [skill for skill in found.values() if skill.for_model]
            listing.matched |= _matching(agent, [s for s in skills if s.globs], touched)
            listing.waiting = [s for s in skills if s.globs and s.name not in listing.matched]
            hidden = {skill.name for skill in listing.waiting}
            offered = [(s.plugin, s.name, s.description) for s in skills if s.name not in hidden]
            gone = {
                key: f"There are no skills{key and f' of the plugin {key}'} now."
                for key in listing.facts
            }
            listing.turn, listing.facts = agent.session.turn, gone | catalogs(_OPENING, offered)
        return listing.facts

    def _commands(self, agent: Agent) -> Iterator[SlashCommand]:
        for skill in self.available(agent).values():
            if skill.for_user:
                run = skill.run or partial(_invoke, skill)
                yield SlashCommand(skill.name, run, skill.description[:80], skill.hint)


def _matching(agent: Agent, skills: Sequence[Skill], paths: Sequence[str]) -> set[str]:
    """Name the skills whose globs match one of the paths."""
    if not (skills and paths):
        return set()
    from dsh_plugins.kit.path_globs import matches

    workspace = os.path.realpath(agent.ctx.require(SandboxPolicy).for_agent(agent).workspace)
    return {s.name for s in skills if any(matches(s.globs, p, workspace, "~") for p in paths)}


def _instructions(skill: Skill) -> str:
    note = f"\n\n(This skill's files are in {skill.folder})" if skill.folder else ""
    return skill.body() + note


async def _invoke(skill: Skill, agent: Agent, arguments: str) -> None:
    """Start a turn with a skill. A `$1` in it stays, since that is most likely shell code."""
    text = _instructions(skill)
    if "$ARGUMENTS" not in text:
        text += "\n\n$ARGUMENTS"
    agent.followup(text.replace("$ARGUMENTS", arguments).strip())
