"""Skills and commands that users and repositories keep as Markdown files."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from dsh_core.wording import printable
from dsh_hookspecs.commands import Skill, SlashCommand
from dsh_plugins.kit import Agent, ConfigError
from dsh_plugins.kit.front_matter import MarkdownFile, read_markdown
from dsh_plugins.kit.markdown_files import Folder, existing_folders, markdown_in
from dsh_plugins.kit.notices import notice_once

_COMMAND_LEVELS = 3


def find_skills(agent: Agent, folders: Sequence[Folder]) -> dict[str, Skill | None]:
    """Find skills by name. A later one wins, and a faulty one is None so that none replaces it."""
    skills: dict[str, Skill | None] = {}
    for (name, *below), path in markdown_in(folders, levels=1):
        if below and below[0].lower() != "skill":
            continue
        name = _typable(name)
        try:
            file = read_markdown(path)
            name = _typable(file.text("name")) or name
            if below or file.text("description"):  # else it is a README or the like
                skills[name] = _skill(file, name)
        except ConfigError as error:
            skills[name] = None
            notice_once(agent, f"{error} It is skipped.")
    return skills


def _skill(file: MarkdownFile, name: str) -> Skill:
    if not file.text("description"):
        raise ConfigError(f"{file.path}: give it a `description:` between --- lines.")
    file.check_limits(["disable-model-invocation"])
    return Skill(
        name,
        file.text("description"),
        lambda: file.body,
        file.path.rpartition("/")[0],
        for_model=not file.flag("disable-model-invocation", False),
        for_user=file.flag("user-invocable", True),
    )


def find_commands(agent: Agent) -> Iterator[SlashCommand]:
    """Find commands. The project's win over the user's, and dsh's over other products'."""
    own = [".codex/prompts", ".claude/commands", f"{agent.ctx.launch.home}/commands"]
    folders = existing_folders(agent, own, [".claude/commands", ".dsh/commands"])
    for names, path in markdown_in(folders, _COMMAND_LEVELS):
        try:
            file = read_markdown(path)
            if not file.body:
                raise ConfigError(f"{path} has no text to send.")
        except ConfigError as error:
            notice_once(agent, f"{error} It is skipped.")
            continue
        title = printable(file.body.partition("\n")[0].lstrip("# ")[:80])
        yield SlashCommand(
            _typable(":".join(names)),
            partial(_send_prompt, file.body),
            file.text("description") or title,
            file.text("argument-hint"),
        )


def _typable(name: str) -> str:
    """Turn a name into one that can follow a slash."""
    return re.sub(r"[^\w:-]", "-", name)


async def _send_prompt(template: str, agent: Agent, arguments: str) -> None:
    """Fill in `$ARGUMENTS` and `$1` to `$9`. Where there are none, the arguments go last."""
    words = _words(arguments)

    def fill(match: re.Match[str]) -> str:
        return words.get(int(match[1]), "") if match[1] else arguments

    text, places = re.subn(r"\$(?:ARGUMENTS|([1-9])(?!\d))", fill, template)
    agent.followup(text if places else f"{text}\n\n{arguments}".strip())


def _words(arguments: str) -> dict[int, str]:
    """Number the words. Quotes group words, but an apostrophe or a backslash is just text."""
    found = re.finditer(r"""(?<!\S)(?:"([^"]*)"|'([^']*)')(?!\S)|(\S+)""", arguments)
    return {
        number: match[match.lastindex or 0]
        for number, match in zip(range(1, 10), found, strict=False)
    }
