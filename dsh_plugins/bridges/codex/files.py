"""Finds Codex's Markdown files: instructions, skills and custom prompts."""

import os

from dsh_hookspecs.setups import InstructionFile, Place
from dsh_plugins.bridges.codex.prompts import fill
from dsh_plugins.bridges.setups import locations
from dsh_plugins.bridges.setups.survey import Survey


def read(survey: Survey) -> None:
    home = locations.codex_home(survey.launch)
    own = (f"{home}/{name}" for name in ("AGENTS.override.md", "AGENTS.md"))
    if path := next((path for path in own if os.path.isfile(path) and os.path.getsize(path)), None):
        survey.instructions.append(InstructionFile(path))
    for name in ("auth.json", "memories"):
        if os.path.exists(f"{home}/{name}"):
            survey.unused(home, name, "dsh does not read it.")
    if os.path.isdir(f"{home}/prompts"):
        survey.commands.insert(0, Place(f"{home}/prompts", fill=fill))
    own_folders = (locations.MANAGED_CODEX, home, f"{survey.home}/.agents")
    skills = [Place(f"{folder}/skills") for folder in own_folders]
    for folder in survey.folders:
        skills += [Place(f"{folder}/{name}/skills", survey.root) for name in (".codex", ".agents")]
        if os.path.isfile(path := f"{folder}/AGENTS.override.md"):
            override = InstructionFile(path, survey.root, replaces=f"{folder}/AGENTS.md")
            survey.instructions.append(override)
    survey.skills += [found for found in skills if os.path.isdir(found.path)]
    for folder in (home, *(f"{folder}/.codex" for folder in survey.folders)):
        if os.path.isdir(f"{folder}/agents"):
            advice = "dsh reads agents from Markdown. Put them in .dsh/agents."
            survey.unused(folder, "agents", advice)
