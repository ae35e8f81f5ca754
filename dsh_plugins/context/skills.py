"""The `skills` service and the `skill` tool. The model sees a list, and loads what it needs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from dsh_core.wording import nearest
from dsh_hookspecs import Undo
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.commands import Commands, Skill, SlashCommand
from dsh_hookspecs.setups import Setups
from dsh_hookspecs.tools import Action, Tools
from dsh_plugins.kit import (
    Agent,
    Context,
    Registry,
    Service,
    ToolCall,
    ToolError,
    inject,
    plugin,
    tool,
    with_caller,
)
from dsh_plugins.kit.calls import text_of
from dsh_plugins.kit.markdown_files import add_catalog_facts, catalogs, places_of

_OPENING = "When a task fits one of these skills, load it with the skill tool first:"


@plugin
class SkillCatalog(Service):
    name = "skills"
    system_prompt: SystemPrompt = inject()
    commands: Commands = inject()
    tools: Tools = inject()
    custom_skill_dirs: Sequence[Path] = ()

    def apply(self, ctx: Context) -> None:
        self._registered = Registry[Skill]("skill")
        self._listed = WeakKeyDictionary[Agent, tuple[int, dict[str, str]]]()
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

    def _catalog(self, agent: Agent) -> dict[str, str]:
        turn, facts = self._listed.get(agent, (-1, {}))
        if turn != agent.session.turn:
            skills = self.available(agent) if "skill" in self.tools.available(agent) else {}
            offered = [(s.plugin, s.name, s.description) for s in skills.values() if s.for_model]
            gone = {
                key: f"There are no skills{key and f' of the plugin {key}'} now." for key in facts
            }
            facts = gone | catalogs(_OPENING, offered)
            self._listed[agent] = agent.session.turn, facts
        return facts

    def _commands(self, agent: Agent) -> Iterator[SlashCommand]:
        for skill in self.available(agent).values():
            if skill.for_user:
                run = skill.run or partial(_invoke, skill)
                yield SlashCommand(skill.name, run, skill.description[:80], skill.hint)


def _instructions(skill: Skill) -> str:
    return skill.body() + (
        f"\n\n(This skill's files are in {skill.folder})" if skill.folder else ""
    )


async def _invoke(skill: Skill, agent: Agent, arguments: str) -> None:
    """Only `$ARGUMENTS` is filled in, since a `$1` in a skill is most likely shell code."""
    text = _instructions(skill)
    if "$ARGUMENTS" not in text:
        text += "\n\n$ARGUMENTS"
    agent.followup(text.replace("$ARGUMENTS", arguments).strip())
