"""Finds Claude Code's Markdown files: instructions, rules, skills, commands and agents."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dsh_core.files import parse_yaml
from dsh_hookspecs.setups import HookFile, InstructionFile, Place
from dsh_plugins.bridges.claude_code.prompts import place
from dsh_plugins.bridges.documents import as_object
from dsh_plugins.bridges.setups import locations
from dsh_plugins.bridges.setups.survey import Survey
from dsh_plugins.kit import ConfigError
from dsh_plugins.kit.front_matter import read_markdown
from dsh_plugins.kit.markdown_files import entries_in, markdown_in
from dsh_plugins.kit.path_globs import from_front_matter

_RULE_LEVELS = 5
_UNUSED = ("output-styles", "workflows", "keybindings.json", "agent-memory", ".credentials.json")


def read(survey: Survey) -> None:
    home = locations.claude_home(survey.launch)
    folders: list[tuple[str, str | None]] = [(home, None)]
    folders += [(f"{folder}/.claude", survey.root) for folder in survey.folders]
    if os.path.isfile(managed := f"{locations.MANAGED_CLAUDE}/CLAUDE.md"):
        survey.instructions.append(InstructionFile(managed))
    memory = f"{home}/projects/{re.sub(r'[^A-Za-z0-9]', '-', survey.root)}/memory"
    for path in filter(os.path.exists, (memory, f"{locations.MANAGED_CLAUDE}/managed-mcp.json")):
        survey.unused(*os.path.split(path), "dsh does not read it.")
    for folder, project in folders:
        if not os.path.isdir(folder):
            continue
        if os.path.isfile(f"{folder}/CLAUDE.md"):
            survey.instructions.append(InstructionFile(f"{folder}/CLAUDE.md", project))
        survey.instructions += _rules(survey, folder, project)
        for kind in locations.KINDS:
            if os.path.isdir(f"{folder}/{kind}"):
                # The user's own skill wins over a project's, but a project's agent over the user's.
                own = f"{home}/{kind}" if project and kind != "agents" else ""
                found = place(f"{folder}/{kind}", project)._replace(yields_to=own)
                getattr(survey, kind).append(found)
        for name in _UNUSED:
            if os.path.exists(f"{folder}/{name}"):
                survey.unused(folder, name, "dsh does not read it.")

    def report(path: str, problem: str) -> None:
        survey.unused(path, "its hooks", problem, warn=True)

    for kind in locations.KINDS:
        for file in front_matter_hooks(getattr(survey, kind), kind, report):
            is_installed = file.plugin in survey.installed
            survey.hooks.append(file._replace(layer="installed") if is_installed else file)


def _rules(survey: Survey, folder: str, project: str | None) -> Iterator[InstructionFile]:
    owner = os.path.dirname(folder)
    base = "." if project is None or owner == survey.folder else owner
    for _, path in markdown_in([(f"{folder}/rules", project)], _RULE_LEVELS):
        try:
            paths = read_markdown(path).value("paths")
        except ConfigError as error:
            survey.unused(path, "the rule", str(error), warn=True)
            continue
        yield InstructionFile(path, project, from_front_matter(paths, base))


def front_matter_hooks(
    places: Sequence[Place], kind: str, report: Callable[[str, str], None]
) -> Iterator[HookFile]:
    """Find the hooks of skills or agents. `report` gets the path and the fault of a damaged one."""
    # As in Claude Code, the hooks of a plugin's agent do not run.
    places = [each for each in places if each.expands and not (each.plugin and kind == "agents")]
    for entry in entries_in(places, kind):
        try:
            file = read_markdown(entry.path)
        except ConfigError:
            continue  # the service that lists it reports that
        # Only this entry is parsed, since the rest of the front matter is often not valid YAML.
        if not (text := re.search(r"(?m)^hooks[ \t]*:.*(?:\n(?:[ \t#].*)?$)*", file.head)):
            continue
        try:
            table = as_object(as_object(parse_yaml(text[0], file.path).value).get("hooks"))
        except ConfigError as error:
            report(file.path, str(error))
            continue
        found = entry.place
        variables = {k: v for k, v in found.variables.items() if k.startswith("CLAUDE_PLUGIN")}
        variables["CLAUDE_SKILL_DIR"] = os.path.dirname(entry.path)
        owner = f"{'agent' if kind == 'agents' else 'skill'}:{entry.name_in(file)}"
        layer: Any = "plugin" if found.plugin else "project" if found.project else "user"
        yield HookFile(entry.path, "claude", variables, table, layer, owner, found.plugin)
