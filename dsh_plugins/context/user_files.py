"""Skills and commands that users, repositories and plugins keep as Markdown files."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

from dsh_core.wording import printable
from dsh_hookspecs.commands import CommandResult, Skill, SlashCommand
from dsh_hookspecs.setups import Place
from dsh_plugins.kit import Agent, ConfigError, ToolCall
from dsh_plugins.kit.front_matter import MarkdownFile, read_markdown
from dsh_plugins.kit.markdown_files import Entry, entries_in
from dsh_plugins.kit.notices import notice_once


def find_skills(
    agent: Agent, skills: Sequence[Place], commands: Sequence[Place]
) -> dict[str, Skill | None]:
    """Find skills by name. A later one wins, and a faulty one is None so that none replaces it."""
    found: dict[str, Skill | None] = {}
    for entry in (*entries_in(commands, "commands"), *entries_in(skills, "skills")):
        name = entry.name_in(None)
        try:
            file = read_markdown(entry.path)
            name = entry.name_in(file)
            if entry.kind == "commands" or entry.names[1:] or file.text("description"):
                # Any other file is a README or the like.
                found[name] = _skill(entry, file, name)._replace(globs=_globs(agent, entry, file))
        except ConfigError as error:
            found[name] = None
            notice_once(agent, f"{error} It is skipped.")
    return found


def _skill(entry: Entry, file: MarkdownFile, name: str) -> Skill:
    description = file.text("description")
    if not (description or entry.place.commands_are_skills):
        raise ConfigError(f"{file.path}: give it a `description:` between --- lines.")
    file.check_limits(["disable-model-invocation"])
    is_hidden = file.flag("disable-model-invocation", False)
    return Skill(
        name,
        " ".join(filter(None, [description or _title(entry, file), file.text("when_to_use")])),
        lambda: file.body,
        os.path.dirname(file.path),
        for_model=bool(file.body)
        and not (is_hidden or file.flag("hide-from-slash-command-tool", False)),
        for_user=entry.kind == "skills" and file.flag("user-invocable", True),
        plugin=entry.place.plugin,
        hint=file.text("argument-hint"),
        load=partial(_load, entry, file),
        run=partial(_run, entry, file),
    )


def _globs(agent: Agent, entry: Entry, file: MarkdownFile) -> tuple[str, ...]:
    """Read `paths`. In a project they start at the folder that holds `.claude` or the like."""
    if not (paths := file.value("paths")):
        return ()
    from dsh_plugins.kit.path_globs import from_front_matter

    owner = os.path.dirname(os.path.dirname(entry.place.path))
    is_above = entry.place.project and agent.session.info.cwd.startswith(f"{owner}/")
    return from_front_matter(paths, os.path.realpath(owner) if is_above else ".")


def find_commands(agent: Agent, places: Sequence[Place]) -> Iterator[SlashCommand]:
    """Find commands. A later one wins."""
    for entry in entries_in(places, "commands"):
        try:
            file = read_markdown(entry.path)
            if not file.body:
                raise ConfigError(f"{entry.path} has no text to send.")
        except ConfigError as error:
            notice_once(agent, f"{error} It is skipped.")
            continue
        description = file.text("description") or _title(entry, file)
        hint = file.text("argument-hint")
        yield SlashCommand(entry.name_in(file), partial(_run, entry, file), description, hint)


def _title(entry: Entry, file: MarkdownFile) -> str:
    """Return the first line, unless a project's link leads to it: a rule may close that file."""
    if entry.place.project and os.path.realpath(file.path) != file.path:
        return entry.name_in(file)
    return printable(file.body.partition("\n")[0].lstrip("# ")[:80])


async def _load(entry: Entry, file: MarkdownFile, call: ToolCall, arguments: str) -> str:
    from dsh_plugins.context.prompt_files import PromptFile

    return await PromptFile(entry, file).load(call.agent, arguments, call)


async def _run(entry: Entry, file: MarkdownFile, agent: Agent, text: str) -> CommandResult | None:
    from dsh_plugins.context.prompt_files import PromptFile

    return await PromptFile(entry, file).run(agent, text)
